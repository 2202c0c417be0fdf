#pragma once

// Internal: the arguments of --input and --output.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/graph/variable.h"

namespace weft::cli {

// The file, if any, that the "[NAME=]FILE" arguments give each variable. Files without a name go to the variables that
// are left, in order. `role` is "input" or "output".
std::vector<std::optional<std::filesystem::path>> match_files(const std::vector<std::string>& names,
                                                              const std::vector<std::string>& arguments,
                                                              std::string_view role);
std::vector<std::optional<std::filesystem::path>> match_files(const Variables& variables,
                                                              const std::vector<std::string>& arguments,
                                                              std::string_view role);

}  // namespace weft::cli
