#pragma once

// Internal: the `model` table of a config.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "weft/graph/function.h"
#include "weft/graph/layers/layer.h"
#include "weft/training/config/setting.h"

namespace weft {

// What the data asks of a model.
struct ModelRequest {
  Variables inputs;
  int64_t classes = 0;
};

// A model that a config can ask for by name.
struct NamedModel {
  std::string name;
  Names arguments;  // Its keys in the `model` table, besides `name` and `classes`.
  std::function<Variable(const Setting& table, const ModelRequest& request)> build;
};

using ModelRegistry = std::vector<NamedModel>;

// A Function of `request.inputs`, with one output.
Function build_model(const Setting& table, ModelRequest request, const ModelRegistry& registry);

// The saved model at `path` as a Function of `inputs`, with its first output.
Function load_model_for(const std::filesystem::path& path, const Variables& inputs);

// A list of layers as one. `classes` is what a size of "classes" stands for.
Layer read_layers(const Setting& list, int64_t classes);

}  // namespace weft
