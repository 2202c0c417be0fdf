#pragma once

// Internal: the `model` table of a config.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "weft/graph/function.h"
#include "weft/graph/layers/layer.h"
#include "weft/serialization/model_file.h"
#include "weft/training/config/dataset.h"

namespace weft {

// What the data asks of a ready model, or of a list of layers.
struct ModelRequest {
  Variables inputs;
  Variable labels;
  int64_t classes = 0;
  int64_t vocabulary = 0;  // 0 if the data does not say.
};

struct ModelOutputs {
  ModelOutputs(Variable scored, Variable decoded = {}) : scored(std::move(scored)), decoded(std::move(decoded)) {}

  Variable scored;   // What the loss compares with the labels.
  Variable decoded;  // For a model whose `scored` reads the labels: what it writes without them.
};

// A model that a config can ask for by name.
struct NamedModel {
  std::string name;
  Names arguments;  // Its keys in the `model` table, besides `name` and `classes`.
  std::function<ModelOutputs(const Setting& table, const ModelRequest& request)> build;
};

using ModelRegistry = std::vector<NamedModel>;

// A Function of `data.inputs`, with an output for each target. One that decodes also takes the labels, and gives what
// it decodes first.
Function build_model(const Setting& table, const Dataset& data, const ModelRegistry& registry);

// Of such a model: the outputs for the targets, and what it decodes or else null.
Variables scored_outputs(const Function& model);
Variable decoded_output(const Function& model);

// The model that a run has saved at `path`, in that form.
Function load_model_for(const std::filesystem::path& path, const Dataset& data);

// What the table's saved model, if it names one, has settled about its data.
Metadata saved_metadata(const Setting& table);

// A list of layers as one. The request has the sizes "classes" and "vocabulary".
Layer read_layers(const Setting& list, const ModelRequest& request);

}  // namespace weft
