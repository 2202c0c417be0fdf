#pragma once

// Internal: how much of the machine this process may use.

#include <cstddef>
#include <filesystem>

namespace weft {

// Of its control groups, in CPUs. Infinite if there is none. `root` holds proc and sys.
double cpu_quota(const std::filesystem::path& root = "/");

// Memory and swap in bytes, or the limit of its control groups if that is less.
size_t memory_limit();

}  // namespace weft
