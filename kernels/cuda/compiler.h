#pragma once

// Internal: from CUDA C++ to machine code, through NVRTC and a cache on disk.

#include <string>

namespace weft::cuda {

// The cubin of `source` for an architecture such as 90. The source may include the files of device/. Safe to call from
// several threads and processes.
std::string compile(const std::string& source, int architecture);

std::string compiler_version();

}  // namespace weft::cuda
