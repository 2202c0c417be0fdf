#pragma once

// Internal: turns elementwise and reduce nodes into one `fused` node.

#include <unordered_map>

#include "weft/graph/node.h"
#include "weft/graph/region.h"

namespace weft {

class RegionBuilder {
 public:
  // Appends a node. Its operands are results of earlier nodes, or else inputs of the region.
  void add(const Variable& result);

  // What the region reads, in order.
  const Variables& inputs() const { return inputs_; }

  // The fused node on `inputs`, which stand for `inputs()`, with an output for each of `results`.
  Variables build(const Variables& results, Variables inputs);

 private:
  size_t emit(const Region::Instruction& instruction);
  size_t converted(size_t source, DType dtype);
  size_t any_register(const Variable& variable);

  Region region_;
  Dims dims_;
  Variables inputs_;
  // A 16-bit float may be held in float32.
  std::unordered_map<Variable, size_t> registers_;
};

// A fused node that only copies `x`.
Variable fused_copy(const Variable& x);

}  // namespace weft
