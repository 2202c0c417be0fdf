#pragma once

// NumPy's .npy files. Every error names the file and the cause.

#include <filesystem>

#include "weft/tensor/tensor.h"

namespace weft {

// A dense, writable host tensor from a file of version 1 to 3, in either byte order and either axis order. An element
// type that Weft lacks, such as complex numbers or strings, is an error.
Tensor load_npy(const std::filesystem::path& path);

// The same, dense and read-only. Where the file is in the machine's byte order and row-major, the tensor is a view of
// it, which may exceed memory; the file must not be overwritten in place while the view lives.
Tensor map_npy(const std::filesystem::path& path);

// Writes a tensor of any strides and device, atomically. NumPy has no bfloat16, so that is written as float32.
void save_npy(const Tensor& tensor, const std::filesystem::path& path);

}  // namespace weft
