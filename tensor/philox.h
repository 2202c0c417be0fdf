#pragma once

// Internal: the one random stream, Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").

#include <array>
#include <cstdint>

namespace weft {

// Block `block` of the sequence that `key` and `round` select: its words are numbers 4 * block to 4 * block + 3.
constexpr std::array<uint32_t, 4> philox(uint64_t key, uint64_t round, uint64_t block) {
  auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
  auto high = [](uint64_t value) { return static_cast<uint32_t>(value >> 32); };
  std::array<uint32_t, 4> words = {low(block), high(block), low(round), high(round)};
  uint32_t key0 = low(key);
  uint32_t key1 = high(key);
  for (int i = 0; i < 10; ++i, key0 += 0x9E3779B9U, key1 += 0xBB67AE85U) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {high(second) ^ words[1] ^ key0, low(second), high(first) ^ words[3] ^ key1, low(first)};
  }
  return words;
}

// A multiple of 2^-24 in [0, 1).
constexpr float unit_float(uint32_t word) { return static_cast<float>(word >> 8) * 0x1p-24F; }

// A seed that is unrelated to `seed` and to those of other indices.
constexpr uint64_t derive_seed(uint64_t seed, uint64_t index) {
  const auto words = philox(seed, ~uint64_t{0}, index);
  return uint64_t{words[0]} << 32 | words[1];
}

}  // namespace weft
