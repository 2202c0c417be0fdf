#include "weft/cli/model_call.h"

#include <algorithm>

#include "weft/cli/console.h"
#include "weft/cli/named_files.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/traversal.h"
#include "weft/serialization/arrays/npy.h"
#include "weft/tensor/text.h"

namespace weft::cli {
namespace {

using File = std::optional<std::filesystem::path>;

class LengthFiles {
 public:
  LengthFiles(const Variables& inputs, const std::vector<std::string>& arguments) {
    std::ranges::copy_if(inputs, std::back_inserter(sequences_), is_sequence);
    files_ = match_files(sequences_, arguments, "sequence input");
  }

  // An input without a file shares that of another on its axis.
  File of(const Variable& input) const {
    File found;
    for (size_t i = 0; i < files_.size(); ++i) {
      if (files_[i] && sequences_[i].dim(0) == input.dim(0) && (!found || sequences_[i] == input)) found = files_[i];
    }
    return found;
  }

 private:
  Variables sequences_;
  std::vector<File> files_;
};

Value with_lengths(const Tensor& padded, const std::filesystem::path& file) {
  const Tensor lengths = load_npy(file);
  if (lengths.rank() != 1 || !is_integer(lengths.dtype())) {
    fail("{}: expected a whole number for each sequence, but got {}{}", file, lengths.dtype(), lengths.shape());
  }
  try {
    return Value::from_padded(padded, lengths.cast(i64).to_vector<int64_t>());
  } catch (const Error& error) {
    fail("{}: {}", file, error.what());
  }
}

Value read_sequences(const Variable& input, const std::filesystem::path& file, const File& lengths) {
  Tensor padded = load_npy(file);
  if (padded.rank() == input.rank()) {
    Shape one_step = padded.shape();
    one_step.insert(one_step.begin() + 1, 1);
    padded = padded.dense().reshape(one_step);
  }
  if (padded.rank() != input.rank() + 1) {
    Dims expected = input.dims();
    expected.insert(expected.begin(), "batch");
    fail("{} has the shape {}, but the input \"{}\" takes sequences as {}", file, padded.shape(), input.name(),
         expected);
  }
  if (lengths) return with_lengths(padded, *lengths);
  return Value::from_padded(padded, std::vector<int64_t>(static_cast<size_t>(padded.shape()[0]), padded.shape()[1]));
}

// The first of `missing` that `output` needs, or null.
Variable needed_among(const Variables& missing, const Variable& output) {
  if (missing.empty()) return {};
  for (const auto& node : sorted_nodes({output})) {
    if (std::ranges::count(missing, Variable(node)) > 0) return Variable(node);
  }
  return {};
}

}  // namespace

ModelCall prepare_call(const Function& model, const Options& options) {
  const std::vector<File> output_files = match_files(model.outputs(), options.outputs, "output");
  const std::vector<File> input_files = match_files(model.inputs(), options.inputs, "input");
  const LengthFiles lengths(model.inputs(), options.lengths);
  ModelCall call;
  Variables given;
  Variables missing;
  for (size_t i = 0; i < input_files.size(); ++i) {
    const Variable& input = model.inputs()[i];
    const File& file = input_files[i];
    (file ? given : missing).push_back(input);
    if (file)
      call.inputs.push_back(is_sequence(input) ? read_sequences(input, *file, lengths.of(input)) : load_npy(*file));
  }
  Variables wanted;
  std::vector<std::string> left_out;
  for (size_t i = 0; i < output_files.size(); ++i) {
    if (!output_files[i] && !options.outputs.empty()) continue;
    const Variable& output = model.outputs()[i];
    const std::string name = output.name().empty() ? text("output {}", i) : output.name();
    if (const Variable lacking = needed_among(missing, output)) {
      if (output_files[i] || i == 0) {
        fail("the input \"{}\", {}, needs a file after --input", lacking.name(), lacking.type());
      }
      left_out.push_back(text(R"(leaving out "{}", which needs the input "{}")", name, lacking.name()));
      continue;
    }
    wanted.push_back(output);
    call.outputs.push_back({.name = name, .file = output_files[i]});
  }
  std::ranges::for_each(left_out, print_note);
  call.function = Function(given, wanted);
  return call;
}

}  // namespace weft::cli
