#include "weft/cli/model_loading.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <sstream>

#include "weft/cli/console.h"
#include "weft/cli/named_files.h"
#include "weft/serialization/arrays/npy.h"
#include "weft/tensor/text.h"
#include "weft/training/fine_tuning.h"
#include "weft/training/runs/predictions.h"

namespace weft::cli {
namespace {

Dim parse_size(const std::string& word) {
  if (!word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) != 0) return Dim::symbol(word);
  int64_t size = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), size);
  if (error != std::errc() || *end != '\0' || size < 0) {
    throw UsageError(text("--shape: expected a size or a name for one, but got \"{}\"", word));
  }
  return size;
}

std::pair<std::string, Dims> parse_shape(const std::string& argument) {
  const size_t equals = argument.rfind('=');
  if (equals == std::string::npos) throw UsageError(text("--shape: expected NAME=SIZES, but got \"{}\"", argument));
  Dims dims;
  std::istringstream sizes(argument.substr(equals + 1));
  for (std::string word; std::getline(sizes >> std::ws, word, ',');) dims.push_back(parse_size(word));
  return {argument.substr(0, equals), dims};
}

}  // namespace

Model model_of(const Options& options) {
  LoadOptions loading = {.params = options.params};
  for (const std::string& argument : options.shapes) {
    auto [name, dims] = parse_shape(argument);
    loading.shapes[name] = std::move(dims);
  }
  std::vector<std::string> unshaped;
  loading.example_input = [&](const std::vector<std::string>& names, size_t index) -> std::optional<Tensor> {
    const std::optional<std::filesystem::path> file = match_files(names, options.inputs, "input")[index];
    if (file) return map_npy(*file);
    unshaped.push_back(names[index]);
    return std::nullopt;
  };
  Model model = load_model(options.file, loading);
  for (const Variable& input : model.function.inputs()) {
    if (std::ranges::count(unshaped, input.name()) == 0) continue;
    print_note(text(R"(taking the input "{}" to be {}; --shape gives another shape)", input.name(), input.type()));
  }
  if (options.cuts.empty()) return model;
  const Function part = cut(model.function, options.cuts);
  // The loss says what the first output means. Another value would be taken for the scores of the labels.
  if (part.outputs().front() != model.function.outputs().front()) model.metadata.erase(std::string(loss_key));
  model.function = part;
  return model;
}

}  // namespace weft::cli
