#pragma once

// Internal: a Region as calls of loops on registers that are each one tile. It does not depend on sizes.

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "weft/graph/region.h"
#include "weft/kernels/cpu/compiled_loop.h"
#include "weft/kernels/cpu/group_loops.h"

namespace weft::cpu {

// One element's bytes.
using Element = std::array<std::byte, 8>;

struct TileProgram {
  struct Register {
    DType dtype = f32;
    size_t bytes = 0;      // Of an element.
    size_t slot = 0;       // Its scratch tile, which registers of one width that are never live together share.
    size_t last_read = 0;  // A call.
    FillLoop fill = nullptr;
  };
  struct Call {
    Loop loop = nullptr;
    size_t target = 0;
    std::array<size_t, 3> operands = {};
    std::optional<ScalarOp> compilable;  // Its operation, if a CompiledLoop can do it.
    bool is_multiply_add = false;
  };
  // Adjacent calls that make one pass over a tile: one alone, or several that are compiled together. Without
  // executable memory those make a pass each.
  struct Stage {
    size_t begin = 0;
    size_t end = 0;
    std::shared_ptr<const CompiledLoop> compiled;
  };
  struct Load {
    size_t target = 0;
    size_t input = 0;
  };
  struct Literal {
    size_t target = 0;
    Element value;
  };
  struct Store {
    size_t source = 0;
    size_t output = 0;
    std::optional<size_t> call;  // The one that makes the value, unless another store has it write elsewhere.
  };
  // Where a result takes several tiles, a call adds each to `recent`, position by position. Every so often that is
  // added to `total`, so rounding errors grow with the root of the count at most. Otherwise both are the value itself.
  struct Reduction {
    size_t recent = 0;
    size_t total = 0;
    size_t output = 0;
    Element identity;
    Loop combine = nullptr;
    Loop round = nullptr;  // To a 16-bit output.
  };

  // `accumulates` says whether a reduction takes any number of tiles but one.
  TileProgram(const Region& region, bool accumulates);

  // Joins stages. `is_uniform` says for each input whether it is the same at all positions.
  void compile(const std::vector<bool>& is_uniform);

  std::vector<Register> registers;
  std::vector<Call> calls;
  std::vector<Stage> stages;
  std::vector<Load> loads;
  std::vector<Literal> literals;
  std::vector<Store> stores;
  std::vector<Reduction> reductions;
  size_t slot_count = 0;
  size_t widest_element = 1;
};

}  // namespace weft::cpu
