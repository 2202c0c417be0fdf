#pragma once

// Internal: what `weft init` does.

#include <filesystem>
#include <string>

namespace weft {

// Either may be empty.
struct FirstConfigOptions {
  std::string label;         // A table's column, or a CTF stream.
  std::string decimal_mark;  // Of a table.
};

// Writes a commented config that trains on `data`, to a `path` that must be new.
void write_first_config(const std::filesystem::path& data, const std::filesystem::path& path,
                        const FirstConfigOptions& options);

}  // namespace weft
