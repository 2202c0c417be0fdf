#pragma once

// Internal: errors that name their file.

#include <exception>
#include <filesystem>
#include <string_view>

#include "weft/tensor/text.h"

namespace weft {

// Runs `action`, and turns whatever it throws into an Error such as "cannot read model.weft: CAUSE".
template <class Action>
auto naming_file(std::string_view verb, const std::filesystem::path& path, const Action& action) {
  try {
    return action();
  } catch (const std::exception& error) {
    fail("cannot {} {}: {}", verb, path, error.what());
  }
}

}  // namespace weft
