#pragma once

// Internal: a fused group of elementwise operations and reductions, as a small register program.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/graph/attributes.h"
#include "weft/graph/scalar_op.h"

namespace weft {

// The program runs once for each position of the node's attribute "dims", to which the inputs broadcast. Instruction i
// defines register i. The 16-bit floats appear only in loads, casts, copies and results: arithmetic is in float32.
struct Region {
  struct Instruction {
    enum class Kind : uint8_t { load, literal, compute };

    Kind kind = Kind::compute;
    DType dtype = f32;  // Of the register.
    ScalarOp op = ScalarOp::copy;
    std::array<size_t, 3> operands = {};  // Registers; for a load, the first is the index of the node's input.
    double literal = 0;                   // Exact in `dtype`.
  };

  struct Result {
    size_t source = 0;  // A register.
    DType dtype = f32;  // The register's, or the 16-bit float to which a reduction of float32 is rounded.
    std::optional<ScalarOp> reduction;  // Over `reduced_axes`, which stay with size 1.
  };

  std::vector<Instruction> instructions;
  std::vector<Result> results;  // One for each output of the node.
  Integers reduced_axes;        // Shared by all the reductions.
};

// The operations, as in "multiply add relu".
std::string to_string(const Region& region);

}  // namespace weft
