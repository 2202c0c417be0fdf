#pragma once

// Internal: TensorBoard's event files.

#include <cstdint>
#include <string>

#include "weft/training/fit.h"

namespace weft {

// A name that TensorBoard reads, which sorts after those of earlier processes.
std::string event_file_name();

// The first records of a file. They make TensorBoard drop what earlier files have from `first_step` on.
std::string opening_events(int64_t first_step);
std::string scalars_event(int64_t step, const Figures& scalars);

}  // namespace weft
