#pragma once

// Internal: the `data` table of a config.

#include <cstdint>

#include "weft/graph/variable.h"
#include "weft/training/config/config.h"
#include "weft/training/readers/reader.h"

namespace weft {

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
};

Dataset open_dataset(const Config& config, Split split);

}  // namespace weft
