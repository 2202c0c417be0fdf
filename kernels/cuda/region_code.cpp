#include "weft/kernels/cuda/region_code.h"

#include <array>
#include <cmath>

#include "weft/tensor/text.h"

namespace weft::cuda {
namespace {

using Instruction = Region::Instruction;

std::string_view name_of(Access access) {
  constexpr auto names = std::to_array<std::string_view>({"Access::packed", "Access::uniform", "Access::strided"});
  return names.at(static_cast<size_t>(access));
}

std::string literal_code(double value) {
  if (std::isnan(value)) return "not_a_number()";
  if (std::isinf(value)) return value > 0 ? "infinity()" : "-infinity()";
  return text("{:a}", value);
}

std::string value_code(const Instruction& instruction, size_t index) {
  if (instruction.kind == Instruction::Kind::load) return text("in{}[lane]", index);
  if (instruction.kind == Instruction::Kind::literal) {
    return text("cast<{}>({})", instruction.dtype, literal_code(instruction.literal));
  }
  if (instruction.op == ScalarOp::cast) return text("cast<{}>(r{})", instruction.dtype, instruction.operands[0]);
  const ScalarInfo& info = info_of(instruction.op);
  std::string operands;
  for (size_t i = 0; i < info.arity; ++i) operands += text("{}r{}", i == 0 ? "" : ", ", instruction.operands[i]);
  return text("scalar::{}({})", info.name, operands);
}

// All loads come before all stores, since an output may be the memory of an input.
constexpr std::string_view outline = R"(struct Totals {{
{}  template <class Visit>
  DEVICE void for_each(const Visit& visit) {{
{}  }}
}};
DEVICE void visit(const Operands& operands, const Place& place, Totals& totals) {{
{}#pragma unroll
  for (int lane = 0; lane < lanes; ++lane) {{
{}  }}
{}}}
)";

}  // namespace

std::string region_code(const Region& region, const std::vector<Access>& accesses) {
  std::string before;
  std::string body;
  for (size_t i = 0; i < region.instructions.size(); ++i) {
    const Instruction& instruction = region.instructions[i];
    if (instruction.kind == Instruction::Kind::load) {
      const size_t input = instruction.operands[0];
      before += text("  const auto in{} = load<{}, {}, {}>(operands, place);\n", i, instruction.dtype,
                     name_of(accesses[input]), input);
    }
    body += text("    const {} r{} = {};\n", instruction.dtype, i, value_code(instruction, i));
  }

  std::string totals;
  std::string total_visits;
  std::string after;
  size_t operand = accesses.size() - region.results.size();
  int reduction_count = 0;
  for (const Region::Result& result : region.results) {
    const DType dtype = region.instructions[result.source].dtype;
    if (result.reduction) {
      totals += text("  Total<{0}, {1}, reducer::{2}, {3}, kept_lanes> out{3};\n", dtype, result.dtype,
                     info_of(*result.reduction).name, operand);
      total_visits += text("    visit(out{}, {});\n", operand, reduction_count++);
      body += text("    totals.out{}.add(lane, r{});\n", operand, result.source);
    } else {
      before += text("  Lanes<{}, lanes> out{};\n", dtype, operand);
      body += text("    out{}[lane] = r{};\n", operand, result.source);
      after += text("  store<{0}, {1}>(operands, place, out{1});\n", name_of(accesses[operand]), operand);
    }
    ++operand;
  }
  return text(outline, totals, total_visits, before, body, after);
}

}  // namespace weft::cuda
