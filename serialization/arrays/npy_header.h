#pragma once

// Internal: the header of a .npy file, as `numpy.lib.format` defines it.

#include <cstddef>
#include <string>
#include <string_view>

#include "weft/tensor/dtype.h"
#include "weft/tensor/shape.h"

namespace weft {

struct NpyHeader {
  DType dtype = f32;
  Shape shape;
  bool is_big_endian = false;
  bool is_column_major = false;
  size_t size = 0;  // In bytes; the elements follow.
};

// From the start of a file. The caller adds the path to its errors.
NpyHeader parse_npy_header(std::string_view bytes);

// Of version 1, for little-endian, row-major elements that are not bfloat16.
std::string make_npy_header(DType dtype, const Shape& shape);

}  // namespace weft
