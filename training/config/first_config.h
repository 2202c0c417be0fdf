#pragma once

// Internal: what `weft init` does.

#include <filesystem>
#include <string>

namespace weft {

// Writes a commented config that trains on `data`, to a `path` that must be new. `label` names a table's column or a
// CTF stream, and may be empty.
void write_first_config(const std::filesystem::path& data, const std::string& label, const std::filesystem::path& path);

}  // namespace weft
