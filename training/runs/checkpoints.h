#pragma once

// Internal: saving a run, and taking it up again.

#include <string>
#include <string_view>

#include "weft/training/fit.h"
#include "weft/training/runs/run_folder.h"

namespace weft {

// Writes the trainer's state, the reader's position and the lines of the epochs so far, then removes old checkpoints.
void save_checkpoint(const RunFolder& folder, const Trainer& trainer, const Reader& reader,
                     std::string_view epoch_lines, const FitOptions& options);

// The newest that can be read; empty if there are none. It is an error if all are damaged.
std::filesystem::path newest_checkpoint(const RunFolder& folder, const std::function<void(const std::string&)>& note);

// Gives the lines of its epochs. One of another model or data set is an error.
std::string restore_checkpoint(const std::filesystem::path& path, Trainer& trainer, Reader& reader,
                               const FitOptions& options);

}  // namespace weft
