#pragma once

// Internal: the `data` table of a config.

#include <cstdint>
#include <optional>
#include <string_view>

#include "weft/graph/variable.h"
#include "weft/serialization/model_file.h"
#include "weft/training/config/config.h"
#include "weft/training/readers/reader.h"

namespace weft {

constexpr int64_t max_classes = int64_t{1} << 24;
// The sequence axis of labels that have lengths of their own.
constexpr std::string_view label_axis = "label_time";

enum class Split : uint8_t { train, test };

struct Dataset {
  Setting setting;  // `data.train` or `data.test`, for errors.
  Reader reader;
  // Inputs that the batches have values for.
  Variables inputs;
  Variable labels;
  int64_t samples = 0;
  // How many outputs the labels ask of a model: the highest class plus one, or the numbers in each label.
  int64_t classes = 0;
  int64_t vocabulary = 0;  // The rows that an embedding of the input needs, if the data says.
  Metadata metadata;       // How text became numbers, to be saved with the model.
};

// `model` is the metadata of the model that the data is for, if there is one yet. Text is then read as it says.
Dataset open_dataset(const Config& config, Split split, const std::optional<Metadata>& model = {});

// What the kinds of data share.
Setting setting_of(const Config& config, Split split);
Reader prefetched(Reader reader, const Setting& data);
int64_t least_vocabulary(const Setting& data);

}  // namespace weft
