#pragma once

#include <cstdint>
#include <random>

namespace weft::test {

// The same throws with every standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : bits_(seed) {}
  int64_t operator()(int64_t least, int64_t most) { return least + static_cast<int64_t>(bits_() % (most - least + 1)); }

 private:
  std::mt19937_64 bits_;
};

}  // namespace weft::test
