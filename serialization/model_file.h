#pragma once

// Saving and loading models. Every error names the file and the cause.

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "weft/graph/function.h"

namespace weft {

// What travels with a model but is no part of its graph, such as a vocabulary or the names of its labels.
using Metadata = std::map<std::string, std::string, std::less<>>;

// All that a model file holds.
struct Model {
  Function function;
  Metadata metadata;
};

// Writes the format that the extension names: ".weft". The file appears whole and synced, or an earlier one stays as
// it was. Its folder must exist. The same model always gives the same bytes.
void save(const Function& function, const std::filesystem::path& path);
void save(const Model& model, const std::filesystem::path& path);

// Reads a model in the format that its bytes show, whatever its extension. Weights stay mapped from the file until they
// change, so while the model lives the file may be removed, or replaced by `save`, but not overwritten in place.
Function load(const std::filesystem::path& path);
Model load_model(const std::filesystem::path& path);

}  // namespace weft
