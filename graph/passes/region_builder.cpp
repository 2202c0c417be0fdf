#include "weft/graph/passes/region_builder.h"

#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"

namespace weft {

using Kind = Region::Instruction::Kind;

size_t RegionBuilder::emit(const Region::Instruction& instruction) {
  region_.instructions.push_back(instruction);
  return region_.instructions.size() - 1;
}

size_t RegionBuilder::converted(size_t source, DType dtype) {
  if (region_.instructions[source].dtype == dtype) return source;
  return emit({.dtype = dtype, .op = ScalarOp::cast, .operands = {source}});
}

size_t RegionBuilder::any_register(const Variable& variable) {
  if (const auto found = registers_.find(variable); found != registers_.end()) return found->second;
  if (const std::optional<double> number = literal_of(variable)) {
    return registers_[variable] =
               emit({.kind = Kind::literal, .dtype = arithmetic_type(variable.dtype()), .literal = *number});
  }
  inputs_.push_back(variable);
  return registers_[variable] = emit({.kind = Kind::load, .dtype = variable.dtype(), .operands = {inputs_.size() - 1}});
}

void RegionBuilder::add(const Variable& result) {
  const Node& node = result.node();
  const bool reduces = node.is(op::reduce);
  dims_ = reduces ? node.inputs[0].dims() : result.dims();
  if (reduces) region_.reduced_axes = node.attributes.integers("axes");

  size_t target = 0;
  if (reduces) {
    target = converted(any_register(node.inputs[0]), arithmetic_type(result.dtype()));
  } else if (node.op->scalar == ScalarOp::copy) {
    target = any_register(node.inputs[0]);
  } else if (node.op->scalar == ScalarOp::cast) {
    target = converted(any_register(node.inputs[0]), result.dtype());
  } else {
    Region::Instruction instruction{.dtype = arithmetic_type(result.dtype()), .op = node.op->scalar.value()};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      instruction.operands.at(i) = converted(any_register(node.inputs[i]), arithmetic_type(node.inputs[i].dtype()));
    }
    target = emit(instruction);
  }
  registers_[result] = target;
}

Variables RegionBuilder::build(const Variables& results, Variables inputs) {
  for (const Variable& result : results) {
    if (result.node().is(op::reduce)) {
      region_.results.push_back({registers_.at(result), result.dtype(), reduction_of(result.node())});
    } else {
      region_.results.push_back({converted(registers_.at(result), result.dtype()), result.dtype()});
    }
  }
  return make_node(op::fused, std::move(inputs),
                   {{"region", std::make_shared<const Region>(region_)}, {"dims", dims_}});
}

Variable fused_copy(const Variable& x) {
  const CallSite site(x.node().origin);
  const Variable copy = apply(ScalarOp::copy, {x});
  RegionBuilder builder;
  builder.add(copy);
  return builder.build({copy}, builder.inputs())[0];
}

}  // namespace weft
