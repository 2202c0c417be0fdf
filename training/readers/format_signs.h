#pragma once

// Internal: what the format of a file is told from.

#include <cstddef>
#include <filesystem>
#include <string>

namespace weft {

// With its dot, and in lower case.
std::string extension_of(const std::filesystem::path& path);

// Up to `count` of them. None unless it is a regular file that can be read, since a pipe would wait for a writer.
std::string first_bytes(const std::filesystem::path& path, size_t count);

}  // namespace weft
