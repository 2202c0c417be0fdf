#pragma once

// Internal: packs buffers with known lifetimes into one block.

#include <cstddef>
#include <vector>

namespace weft {

// Enough for every vector unit and for cuBLASLt.
inline constexpr size_t arena_alignment = 256;

struct Lifetime {
  size_t bytes = 0;
  size_t first_step = 0;
  size_t last_step = 0;
};

struct ArenaLayout {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

// Buffers that share a step do not overlap. `lifetimes` are in the order of their first steps. Up to
// `max_roomy_bytes`, about a last-level cache, the layout spends memory on keeping each line with one core.
ArenaLayout lay_out_arena(const std::vector<Lifetime>& lifetimes, size_t max_roomy_bytes = size_t{32} << 20);

}  // namespace weft
