#pragma once

#include <gmock/gmock.h>

#include <string>

#include "weft/tensor/error.h"

namespace weft::test {

// The message of the Error that `action` throws.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace weft::test

// Expects `statement` to throw an Error whose message contains `part`.
#define EXPECT_ERROR(statement, part) \
  EXPECT_THAT(::weft::test::error_of([&] { statement; }), ::testing::HasSubstr(part))
