#include "weft/serialization/arrays/weights.h"

#include <algorithm>

#include "weft/graph/leaves.h"
#include "weft/graph/symbol.h"
#include "weft/serialization/arrays/formats.h"
#include "weft/serialization/file_errors.h"

namespace weft {
namespace {

using NamedParameters = std::map<std::string, Variable, std::less<>>;

NamedParameters parameters_by_name(const Function& function) {
  NamedParameters parameters;
  for (const Variable& parameter : function.parameters()) {
    if (parameters.emplace(parameter.name(), parameter).second) continue;
    fail("the model has several Parameters named \"{}\"; `named` and `sequential` tell layers apart", parameter.name());
  }
  return parameters;
}

bool fits(const Tensor& value, const Variable& parameter) {
  const bool converts =
      value.dtype() == parameter.dtype() || (is_floating(value.dtype()) && is_floating(parameter.dtype()));
  const auto agrees = [](const Dim& dim, int64_t size) { return dim.is_open() || dim == size; };
  return converts && std::ranges::equal(parameter.dims(), value.shape(), agrees);
}

std::string section(std::string_view title, const std::vector<std::string>& entries) {
  constexpr size_t most_shown = 10;
  if (entries.empty()) return {};
  std::string lines = text("\n{} {}:", entries.size(), title);
  for (size_t i = 0; i < std::min(entries.size(), most_shown); ++i) lines += "\n  " + entries[i];
  return entries.size() > most_shown ? lines + text("\n  and {} more", entries.size() - most_shown) : lines;
}

}  // namespace

Function function_of(const NamedTensors& tensors) {
  Variables parameters;
  for (const auto& [name, tensor] : tensors) {
    parameters.push_back(parameter(name, tensor, {.trainable = is_floating(tensor.dtype())}));
  }
  return {{}, parameters};
}

NamedTensors load_tensors(const std::filesystem::path& path) {
  const Function function = load(path);
  return naming_file("read", path, [&] { return weights_of(function); });
}

void save_tensors(const NamedTensors& tensors, const std::filesystem::path& path) {
  NamedTensors shared;  // A Parameter would copy a writable tensor.
  for (const auto& [name, tensor] : tensors) shared.emplace(name, tensor.alias(true));
  save(function_of(shared), path);
}

NamedTensors weights_of(const Function& function) {
  NamedTensors weights;
  for (const auto& [name, parameter] : parameters_by_name(function)) weights.emplace(name, parameter.value());
  return weights;
}

std::string to_string(const WeightsReport& report) {
  return text("loaded {} of {} Parameters", report.loaded.size(),
              report.loaded.size() + report.missing.size() + report.mismatched.size()) +
         section("missing from the weights", report.missing) + section("mismatched", report.mismatched) +
         section("unused by the model", report.unused);
}

WeightsReport load_weights(const Function& function, const NamedTensors& weights) {
  const NamedParameters parameters = parameters_by_name(function);
  WeightsReport report;
  for (const auto& [name, parameter] : parameters) {
    const auto found = weights.find(name);
    if (found == weights.end()) {
      report.missing.push_back(name);
    } else if (const Tensor& value = found->second; fits(value, parameter)) {
      parameter.set_value(value.dtype() == parameter.dtype() ? value : value.cast(parameter.dtype()));
      report.loaded.push_back(name);
    } else {
      report.mismatched.push_back(
          text("{}: the model has {}, the weights {}{}", name, parameter.type(), value.dtype(), value.shape()));
    }
  }
  for (const auto& [name, value] : weights) {
    if (!parameters.contains(name)) report.unused.push_back(name);
  }
  return report;
}

}  // namespace weft
