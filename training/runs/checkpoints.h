#pragma once

// Internal: saving a run, and taking it up again.

#include <string>

#include "weft/training/fit.h"
#include "weft/training/runs/run_folder.h"

namespace weft {

// What a checkpoint holds besides the trainer's state and the reader's position.
struct Past {
  std::string epoch_lines;  // JSON.
  std::string best_bytes;   // With `keep_best`: the elements of the model's Parameters after the best epoch.
};

// Also removes old checkpoints.
void save_checkpoint(const RunFolder& folder, const Trainer& trainer, const Reader& reader, const Past& past,
                     const FitOptions& options);

// The newest that can be read; empty if there are none. It is an error if all are damaged.
std::filesystem::path newest_checkpoint(const RunFolder& folder, const std::function<void(const std::string&)>& note);

// One of another model or data set is an error.
Past restore_checkpoint(const std::filesystem::path& path, Trainer& trainer, Reader& reader, const FitOptions& options);

}  // namespace weft
