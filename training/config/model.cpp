#include "weft/training/config/model.h"

#include <algorithm>

#include "weft/graph/ops/markers.h"
#include "weft/graph/symbol.h"
#include "weft/serialization/model_file.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr std::string_view decoded_name = "decoded";

Variables inputs_for(const ModelRequest& request, bool decodes) {
  Variables inputs = request.inputs;
  if (decodes) inputs.push_back(request.labels);
  return inputs;
}

ModelOutputs build_named(const Setting& table, const ModelRequest& request, const ModelRegistry& registry) {
  const NamedModel model = table["name"].choose(registry);
  Names keys = model.arguments;
  keys.insert(keys.begin(), {"name", "classes"});
  table.allow(keys);
  return model.build(table, request);
}

Variable build_layers(const Setting& table, const ModelRequest& request) {
  table.allow({"layers", "classes"});
  return read_layers(table["layers"], request)(request.inputs.front());
}

void check_one_source(const Setting& table, const ModelRegistry& registry) {
  Names keys = {"name", "layers", "file"};
  const auto given = std::ranges::count_if(keys, [&](std::string_view key) { return static_cast<bool>(table[key]); });
  if (given == 1) return;
  keys.emplace_back("classes");
  for (const NamedModel& model : registry) keys.insert(keys.end(), model.arguments.begin(), model.arguments.end());
  table.allow(keys);
  table.reject(text(R"(expected one of the keys "name", "layers" and "file", but got {} of them)", given));
}

}  // namespace

ModelOutputs outputs_of(const Function& model) {
  return {model.outputs().back(), model.outputs().size() > 1 ? model.outputs().front() : Variable()};
}

std::optional<Metadata> saved_metadata(const Setting& table) {
  const Setting file = table["file"];
  if (!file || table["name"] || table["layers"]) return std::nullopt;
  return file.blame([&] { return load_model(file.existing_path()).metadata; });
}

Function load_model_for(const std::filesystem::path& path, const ModelRequest& request) {
  const Function saved = load(path);
  const bool decodes = saved.outputs().size() == 2 && saved.outputs().front().name() == decoded_name;
  const Variables inputs = inputs_for(request, decodes);
  if (saved.inputs().size() != inputs.size() || saved.outputs().empty()) {
    fail("{} has {} inputs and {} outputs, but the data has {} inputs and needs an output", path, saved.inputs().size(),
         saved.outputs().size(), inputs.size());
  }
  Bindings bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type& expected = saved.inputs()[i].type();
    if (expected.dtype != inputs[i].dtype() || !bindings.match(expected.dims, inputs[i].dims())) {
      fail("{} takes {}, but the data is {}; data.shape and data.dtype change how it is read", path, expected,
           inputs[i].type());
    }
  }
  return {inputs, decodes ? saved(inputs) : Variables{saved(inputs).front()}};
}

Function build_model(const Setting& table, ModelRequest request, const ModelRegistry& registry) {
  check_one_source(table, registry);
  if (const Setting file = table["file"]) {
    table.allow({"file"});
    return file.blame([&] { return load_model_for(file.existing_path(), request); });
  }
  request.classes = table["classes"].integer_or(request.classes, 1);
  return table.blame([&] {
    const auto [scored, decoded] = table["name"] ? build_named(table, request, registry) : build_layers(table, request);
    Variables outputs = {named(scored, "output")};
    if (decoded) outputs.insert(outputs.begin(), named(decoded, std::string(decoded_name)));
    return Function(inputs_for(request, static_cast<bool>(decoded)), outputs);
  });
}

}  // namespace weft
