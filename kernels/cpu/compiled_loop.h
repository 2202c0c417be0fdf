#pragma once

// Internal: several float32 operations, and casts to and from small integers, as one loop of machine code that keeps
// the values between them in registers. Each gives the same bits as its own loop does, but for the sign and payload of
// a NaN.

#include <array>
#include <compare>
#include <cstddef>
#include <memory>
#include <vector>

#include "weft/graph/scalar_op.h"
#include "weft/tensor/dtype.h"

namespace weft::cpu {

// An operation on numbered arrays. Conditions are floats, as for `float_loop`.
struct LoopStep {
  ScalarOp op = ScalarOp::copy;
  bool is_multiply_add = false;  // Then `op` is add, and the first two operands are the factors.
  size_t target = 0;
  std::array<size_t, 3> operands = {};  // Those that `op` does not take repeat the first.
  std::array<bool, 3> is_uniform = {};  // Whether all of an operand's elements are the same.
  bool is_kept = false;                 // If not, the target's array is left undefined.
  DType operand_dtype = f32;
  DType dtype = f32;

  auto operator<=>(const LoopStep&) const = default;
};

class CompiledLoop {
 public:
  static constexpr size_t lanes = 8;

  // False for all unless the processor has AVX2, and the limit allows it.
  static bool takes(ScalarOp op, DType operand = f32, DType result = f32);
  // Equal steps share their code. Null if the system gives no executable memory.
  static std::shared_ptr<const CompiledLoop> of(const std::vector<LoopStep>& steps);

  // `count` is a multiple of `lanes`, and not zero. Arrays that overlap have one start and one element size.
  void run(std::byte* const* arrays, size_t count) const { entry_(arrays, count); }

 protected:
  using Entry = void (*)(std::byte* const* arrays, size_t count);

  void set_entry(Entry entry) { entry_ = entry; }

 private:
  Entry entry_ = nullptr;
};

}  // namespace weft::cpu
