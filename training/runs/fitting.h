#pragma once

// Internal: `fit`, with more for its report to show.

#include "weft/training/fit.h"
#include "weft/training/runs/report.h"

namespace weft {

// `description` is read each time that the report is written.
FitResult fit(const Model& model, Trainer& trainer, Reader& reader, const FitOptions& options,
              const RunDescription& description);

}  // namespace weft
