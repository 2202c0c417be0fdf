#pragma once

// Internal: saving a run, and taking it up again.

#include "weft/training/runs/experiment.h"
#include "weft/training/runs/run_folder.h"

namespace weft {

// Writes the trainer's state and the reader's position, then removes old checkpoints.
void save_checkpoint(const Config& config, const Experiment& experiment, const RunFolder& folder);

// Restores the newest checkpoint that can be read, and says whether there was one. It is an error if that is of another
// model or data set, or if all are damaged.
bool restore_checkpoint(const Config& config, Experiment& experiment, const RunFolder& folder, RunObserver& observer);

}  // namespace weft
