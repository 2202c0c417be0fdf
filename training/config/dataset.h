#pragma once

// Internal: the `data` table of a config.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/graph/variable.h"
#include "weft/serialization/model_file.h"
#include "weft/training/config/config.h"
#include "weft/training/readers/reader.h"

namespace weft {

constexpr int64_t max_classes = int64_t{1} << 24;
// The sequence axis of labels that have lengths of their own.
constexpr std::string_view label_axis = "label_time";

enum class Split : uint8_t { train, test, validation };

// What one output of a model is compared with.
struct Target {
  Variable labels;  // An Input: int64 classes [batch], or floats [batch, numbers].
  // How many outputs the labels ask of a model: the highest class plus one, or the numbers in each label.
  int64_t classes = 0;
};

struct Dataset {
  Setting setting;  // Such as `data.train`, for errors.
  Reader reader;
  // Inputs that the batches have values for.
  Variables inputs;
  std::vector<Target> targets;
  int64_t samples = 0;
  int64_t vocabulary = 0;  // The rows that an embedding of the input needs, if the data says.
  Metadata metadata;       // How files became numbers, to be saved with the model.
  // The files and folders that it reads besides the one in the config. A run resumes only if none has changed.
  std::vector<std::filesystem::path> files;
  std::vector<std::string> notes;  // For the user, such as the files that are passed over.
  // Optional: where the sample at that place of an unshuffled epoch comes from, such as its file or line.
  std::function<std::string(int64_t index)> origin_of;
};

// Whether the config has data for that split.
bool has_split(const Config& config, Split split);

// `saved` is the metadata of the model that the data is for, if there is one yet. Files are then read as it says.
Dataset open_dataset(const Config& config, Split split, const Metadata& saved = {});

}  // namespace weft
