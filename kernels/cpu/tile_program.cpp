#include "weft/kernels/cpu/tile_program.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "weft/kernels/cpu/cast_loops.h"

namespace weft::cpu {
namespace {

using Instruction = Region::Instruction;
using Kind = Instruction::Kind;

constexpr size_t never = std::numeric_limits<size_t>::max();

Element element_of(double value, DType dtype) {
  Element element{};
  reference::scalar_loop(ScalarOp::cast, f64, dtype)(element.data(), &value, nullptr, nullptr, 1);
  return element;
}

// Infinities saturate to an integer's limits.
Element identity_of(ScalarOp reduction, DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (reduction == ScalarOp::maximum) return element_of(dtype == boolean ? 0 : -infinity, dtype);
  if (reduction == ScalarOp::minimum) return element_of(infinity, dtype);
  return element_of(reduction == ScalarOp::add ? 0 : 1, dtype);
}

// The comparisons of floats that only choose among floats. Their results need not be narrowed to bytes.
std::vector<bool> float_conditions(const Region& region) {
  const auto comparisons = {ScalarOp::equal, ScalarOp::not_equal, ScalarOp::less, ScalarOp::less_equal};
  std::vector<bool> found;
  for (const auto& [kind, dtype, op, operands, literal] : region.instructions) {
    const bool computes = kind == Kind::compute;
    for (size_t i = 0; computes && i < info_of(op).arity; ++i) {
      if (op != ScalarOp::select || dtype != f32) found[operands.at(i)] = false;
    }
    found.push_back(computes && std::ranges::count(comparisons, op) != 0 &&
                    region.instructions[operands[0]].dtype == f32);
  }
  for (const Region::Result& result : region.results) found[result.source] = false;
  return found;
}

class Assembler {
 public:
  Assembler(const Region& region, bool accumulates, TileProgram& program)
      : region_(region),
        accumulates_(accumulates),
        program_(program),
        reads_(region.instructions.size()),
        is_folded_(reads_.size()),
        is_float_condition_(float_conditions(region)) {
    for (const Instruction& instruction : region.instructions) {
      add_register(is_float_condition_[program_.registers.size()] ? f32 : instruction.dtype);
      for (size_t i = 0; instruction.kind == Kind::compute && i < info_of(instruction.op).arity; ++i) {
        ++reads_[instruction.operands.at(i)];
      }
    }
    for (const Region::Result& result : region.results) ++reads_[result.source];
  }

  void run() {
    find_multiply_adds();
    find_narrow_operations();
    for (size_t index = 0; index < region_.instructions.size(); ++index) {
      add_instruction(index);
      for (size_t output = 0; output < region_.results.size(); ++output) {
        if (region_.results[output].source == index) add_result(output);
      }
    }
    assign_slots();
  }

 private:
  size_t add_register(DType dtype) {
    program_.registers.push_back(
        {.dtype = dtype, .bytes = size_of(dtype), .slot = never, .fill = fill_loop(size_of(dtype))});
    program_.widest_element = std::max(program_.widest_element, size_of(dtype));
    return program_.registers.size() - 1;
  }

  void add_call(Loop loop, size_t target, std::array<size_t, 3> operands, size_t arity) {
    std::fill(operands.begin() + static_cast<ptrdiff_t>(arity), operands.end(), operands[0]);
    for (const size_t operand : operands) program_.registers[operand].last_read = program_.calls.size();
    program_.stages.push_back({program_.calls.size(), program_.calls.size() + 1});
    program_.calls.push_back({loop, target, operands});
  }

  void add_operation(ScalarOp op, DType operand, DType result, size_t target, std::array<size_t, 3> operands) {
    const bool is_on_floats =
        operand == f32 && result == f32 && (op != ScalarOp::select || is_float_condition_[operands[0]]);
    const Loop on_floats = is_on_floats ? float_loop(op) : nullptr;
    add_call(on_floats != nullptr ? on_floats : loop_for(op, operand, result), target, operands, info_of(op).arity);
    if ((is_on_floats || op == ScalarOp::cast) && CompiledLoop::takes(op, operand, result))
      program_.calls.back().compilable = op;
  }

  bool computes(size_t index, ScalarOp op) const {
    const Instruction& instruction = region_.instructions[index];
    return instruction.kind == Kind::compute && instruction.op == op && instruction.dtype == f32;
  }

  // Marks each product whose only reader is a sum, which then computes it.
  void find_multiply_adds() {
    const auto fold = [&](size_t index) {
      is_folded_[index] = computes(index, ScalarOp::multiply) && reads_[index] == 1;
      return is_folded_[index];
    };
    for (size_t index = 0; index < reads_.size(); ++index) {
      const auto& operands = region_.instructions[index].operands;
      if (computes(index, ScalarOp::add) && !fold(operands[1])) fold(operands[0]);
    }
    for (const Region::Result& result : region_.results) {
      if (accumulates_ && result.reduction == ScalarOp::add) fold(result.source);
    }
  }

  // Marks each operation on 16-bit floats that is alone between its casts, which the last of those then computes.
  void find_narrow_operations() {
    const auto& instructions = region_.instructions;
    for (const Instruction& rounding : instructions) {
      if (rounding.kind != Kind::compute || rounding.op != ScalarOp::cast) continue;
      const size_t middle = rounding.operands[0];
      const auto& [kind, dtype, op, operands, literal] = instructions[middle];
      const auto is_widening = [&](size_t index) {
        return computes(index, ScalarOp::cast) && reads_[index] == 1 &&
               instructions[instructions[index].operands[0]].dtype == rounding.dtype;
      };
      if (kind != Kind::compute || reads_[middle] != 1 || narrow_loop(op, rounding.dtype) == nullptr) continue;
      if (!is_widening(operands[0]) || !is_widening(operands[1])) continue;
      is_folded_[middle] = is_folded_[operands[0]] = is_folded_[operands[1]] = true;
    }
  }

  void add_narrow_operation(const Instruction& operation, DType dtype, size_t target) {
    const auto narrow = [&](size_t side) { return region_.instructions[operation.operands.at(side)].operands[0]; };
    add_call(narrow_loop(operation.op, dtype), target, {narrow(0), narrow(1)}, 2);
  }

  void add_binary(ScalarOp op, DType dtype, size_t target, size_t a, size_t b) {
    const auto is_product = [&](size_t index) { return index < is_folded_.size() && is_folded_[index]; };
    if (is_product(a)) std::swap(a, b);
    if (!is_product(b)) return add_operation(op, dtype, dtype, target, {a, b});
    const auto& factors = region_.instructions[b].operands;
    add_call(multiply_add_loop(), target, {factors[0], factors[1], a}, 3);
    program_.calls.back().is_multiply_add = true;
    if (CompiledLoop::takes(op)) program_.calls.back().compilable = op;
  }

  void add_instruction(size_t index) {
    const auto& [kind, dtype, op, operands, literal] = region_.instructions[index];
    if (kind == Kind::load) program_.loads.push_back({index, operands[0]});
    if (kind == Kind::literal) program_.literals.push_back({index, element_of(literal, dtype)});
    if (kind != Kind::compute || is_folded_[index]) return;
    if (op == ScalarOp::add) return add_binary(op, dtype, index, operands[0], operands[1]);
    if (op == ScalarOp::cast && is_folded_[operands[0]]) {
      return add_narrow_operation(region_.instructions[operands[0]], dtype, index);
    }
    const DType last = region_.instructions[operands.at(info_of(op).arity - 1)].dtype;
    add_operation(op, last, is_float_condition_[index] ? f32 : dtype, index, operands);
  }

  void add_result(size_t output) {
    auto [source, stored, reduction] = region_.results[output];
    const DType dtype = region_.instructions[source].dtype;
    if (reduction) {
      const size_t recent = accumulates_ ? add_register(dtype) : source;
      program_.reductions.push_back({recent, accumulates_ ? add_register(dtype) : source, output,
                                     identity_of(*reduction, dtype), loop_for(*reduction, dtype, dtype),
                                     stored != dtype ? loop_for(ScalarOp::cast, dtype, stored) : nullptr});
      if (accumulates_) add_binary(*reduction, dtype, recent, recent, source);
      return;
    }
    // An input is read before anything is written over it.
    if (region_.instructions[source].kind != Kind::compute) {
      const size_t copy = add_register(dtype);
      add_operation(ScalarOp::copy, dtype, dtype, copy, {source});
      source = copy;
    }
    TileProgram::Store store{source, output};
    if (std::ranges::count(program_.stores, source, &TileProgram::Store::source) == 0) {
      store.call = std::ranges::find(program_.calls, source, &TileProgram::Call::target) - program_.calls.begin();
    }
    program_.stores.push_back(store);
  }

  void assign_slots() {
    auto& registers = program_.registers;
    const auto pin = [&](size_t index) {
      if (registers[index].slot == never) registers[index].slot = program_.slot_count++;
    };
    for (const auto& load : program_.loads) pin(load.target);
    for (const auto& literal : program_.literals) pin(literal.target);
    for (const auto& store : program_.stores) pin(store.source);
    for (const auto& reduction : program_.reductions) {
      pin(reduction.recent);
      pin(reduction.total);
      registers[reduction.total].last_read = program_.calls.size();
    }
    std::vector<size_t> holders;  // Of each shared slot, the last register.
    const size_t first_shared = program_.slot_count;
    for (size_t call = 0; call < program_.calls.size(); ++call) {
      const size_t target = program_.calls[call].target;
      if (registers[target].slot != never) continue;
      auto holder = std::ranges::find_if(holders, [&](size_t other) {
        return registers[other].last_read <= call && registers[other].bytes == registers[target].bytes;
      });
      if (holder == holders.end()) holder = holders.insert(holder, target);
      *holder = target;
      registers[target].slot = first_shared + static_cast<size_t>(holder - holders.begin());
    }
    program_.slot_count += holders.size();
    for (auto& unused : registers) unused.slot = unused.slot == never ? 0 : unused.slot;
  }

  const Region& region_;
  bool accumulates_;
  TileProgram& program_;
  std::vector<size_t> reads_;
  std::vector<bool> is_folded_;  // Whether an instruction is part of its reader's loop.
  std::vector<bool> is_float_condition_;
};

}  // namespace

TileProgram::TileProgram(const Region& region, bool accumulates) { Assembler(region, accumulates, *this).run(); }

void TileProgram::compile(const std::vector<bool>& is_uniform) {
  std::vector<bool> uniform(registers.size());
  for (const Load& load : loads) uniform[load.target] = is_uniform[load.input];
  for (const Literal& literal : literals) uniform[literal.target] = true;
  std::vector<bool> is_result(registers.size());
  for (const Store& store : stores) is_result[store.source] = true;
  for (const Reduction& reduction : reductions) is_result[reduction.recent] = true;

  stages.clear();
  for (size_t begin = 0, end = 0; begin < calls.size(); begin = end) {
    for (end = begin + 1; end < calls.size() && calls[begin].compilable && calls[end].compilable;) ++end;
    std::vector<LoopStep> steps;
    for (size_t call = begin; call < end && end - begin > 1; ++call) {
      const auto& [loop, target, operands, op, is_multiply_add] = calls[call];
      steps.push_back({op.value_or(ScalarOp::copy),
                       is_multiply_add,
                       target,
                       operands,
                       {uniform[operands[0]], uniform[operands[1]], uniform[operands[2]]},
                       is_result[target] || registers[target].last_read >= end,
                       registers[operands[0]].dtype,
                       registers[target].dtype});
    }
    stages.push_back({begin, end, steps.empty() ? nullptr : CompiledLoop::of(steps)});
  }
}

}  // namespace weft::cpu
