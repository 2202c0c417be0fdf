#include "weft/tensor/text.h"

#include <fmt/format.h>

namespace weft::detail {

std::string vformat(fmt::string_view pattern, fmt::format_args arguments) { return fmt::vformat(pattern, arguments); }

}  // namespace weft::detail
