#include "weft/graph/region.h"

#include "weft/graph/primitives.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

Types infer_fused(const Node& node) {
  const Region& region = node.attributes.region();
  Types types;
  for (const Region::Result& result : region.results) {
    Type& type = types.emplace_back(result.dtype, node.attributes.dims());
    if (!result.reduction) continue;
    for (const int64_t axis : region.reduced_axes) type.dims.at(axis) = 1;
  }
  return types;
}

}  // namespace

const Op& op::fused = define({.name = "fused", .infer = infer_fused});

std::string to_string(const Region& region) {
  std::string names;
  for (const Region::Instruction& instruction : region.instructions) {
    if (instruction.kind == Region::Instruction::Kind::compute) names += text(" {}", info_of(instruction.op).name);
  }
  for (const Region::Result& result : region.results) {
    if (result.reduction) names += text(" reduce_{}", info_of(*result.reduction).name);
  }
  return names.empty() ? "copy" : names.substr(1);
}

}  // namespace weft
