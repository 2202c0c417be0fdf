#pragma once

// Internal: the host's side of device/window.cuh.

#include "weft/kernels/cuda/kernel.h"

namespace weft::cuda {

inline constexpr size_t most_spatial_axes = 3;

// Starts the source of a kernel that slides the node's Window, with T and all that window.cuh needs.
Source window_source(std::string_view name, const Request& request);

// The `Geometry` of channels-last x and y.
Words geometry_of(const Shape& x, const Shape& y);

}  // namespace weft::cuda
