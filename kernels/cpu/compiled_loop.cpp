// The code is for AVX2 on processors with AVX-512 too: one pass of it is mostly bound by memory.

#include "weft/kernels/cpu/compiled_loop.h"

#ifdef __x86_64__

#include <xbyak/xbyak.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

#include "weft/kernels/cpu/instruction_set.h"

namespace weft::cpu {
namespace {

using Xbyak::Reg64;
using Xbyak::Ymm;

// rdi is the table of arrays, rsi their length in bytes and rdx the offset. ymm0 to ymm2 take the operands that are in
// memory, and ymm3 a result that finds no other register.
class Generator final : public CompiledLoop, Xbyak::CodeGenerator {
 public:
  explicit Generator(const std::vector<LoopStep>& steps)
      : Xbyak::CodeGenerator(frame_bytes + steps.size() * step_bytes, Xbyak::DontSetProtectRWE) {
    for (size_t index = 0; index < steps.size(); ++index) {
      for (const size_t operand : steps[index].operands) last_reads_[operand] = index;
    }
    // First, since UndefinedBehaviorSanitizer reads the bytes before a function that it calls.
    add_constant(zeros_, 0);
    add_constant(ones_, 0x3F80'0000);
    add_constant(signs_, 0x8000'0000);
    add_constant(magnitudes_, 0x7FFF'FFFF);
    set_entry(getCurr<Entry>());
    endbr64();
    for (const Reg64& saved : {rbx, rbp, r12, r13, r14, r15}) push(saved);
    load_pointers(steps);
    xor_(edx, edx);
    Xbyak::Label turn;
    align(32);
    L(turn);
    for (size_t index = 0; index < steps.size(); ++index) add_step(steps[index], index);
    add(rdx, lanes * sizeof(float));
    cmp(rdx, rsi);
    jb(turn, T_NEAR);
    for (const Reg64& saved : {r15, r14, r13, r12, rbp, rbx}) pop(saved);
    vzeroupper();
    ret();
    setProtectModeRE();
  }

 private:
  // Upper bounds.
  static constexpr size_t frame_bytes = 512;
  static constexpr size_t step_bytes = 128;

  void add_constant(Xbyak::Label& label, uint32_t bits) {
    align(32);
    L(label);
    for (size_t lane = 0; lane < lanes; ++lane) dd(bits);
  }

  // For as many of the arrays in memory as there are registers. The others' are loaded at each use.
  void load_pointers(const std::vector<LoopStep>& steps) {
    std::vector<Reg64> unused = {rcx, r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15};
    std::vector<size_t> made;
    const auto load = [&](size_t array) {
      if (unused.empty() || !pointers_.emplace(array, unused.back()).second) return;
      mov(unused.back(), ptr[rdi + array * sizeof(void*)]);
      unused.pop_back();
    };
    for (size_t index = 0; index < steps.size() && !unused.empty(); ++index) {
      for (const size_t operand : steps[index].operands) {
        if (std::ranges::count(made, operand) == 0) load(operand);
      }
      made.push_back(steps[index].target);
      if (steps[index].is_kept) load(steps[index].target);
    }
  }

  Xbyak::Address memory_of(size_t array, bool is_uniform) {
    const auto found = pointers_.find(array);
    if (found == pointers_.end()) mov(rax, ptr[rdi + array * sizeof(void*)]);
    const Reg64 base = found != pointers_.end() ? found->second : rax;
    return is_uniform ? ptr[base] : ptr[base + rdx];
  }

  Ymm operand_of(const LoopStep& step, size_t side) {
    const auto first =
        static_cast<int>(std::ranges::find(step.operands, step.operands.at(side)) - step.operands.begin());
    if (const auto held = values_.find(step.operands.at(side)); held != values_.end()) return held->second;
    if (first == static_cast<int>(side))
      vmovups(Ymm(first), memory_of(step.operands.at(side), step.is_uniform.at(side)));
    return Ymm(first);
  }

  void add_step(const LoopStep& step, size_t index) {
    const std::array operands = {operand_of(step, 0), operand_of(step, 1), operand_of(step, 2)};
    const auto last_read = last_reads_.find(step.target);
    const bool is_read = last_read != last_reads_.end() && last_read->second > index;
    const bool is_held = is_read && !free_.empty();
    const Ymm result = is_held ? free_.back() : ymm3;
    compute(step, result, operands);
    if (step.is_kept || (is_read && !is_held)) vmovups(memory_of(step.target, false), result);
    if (is_held) {
      free_.pop_back();
      values_.emplace(step.target, result);
    }
    for (const size_t operand : step.operands) {
      if (last_reads_.at(operand) != index) continue;
      if (const auto held = values_.extract(operand)) free_.push_back(held.mapped());
    }
  }

  // `result` is none of the operands. Min and max give their second operand if either is NaN.
  void compute(const LoopStep& step, const Ymm& result, const std::array<Ymm, 3>& operands) {
    const auto& [a, b, c] = operands;
    constexpr uint8_t quietly = 8;  // Of rounding.
    if (step.is_multiply_add) {
      vmovaps(result, c);
      return vfmadd231ps(result, a, b);
    }
    switch (step.op) {
      case ScalarOp::copy: return vmovaps(result, a);
      case ScalarOp::negate: return vxorps(result, a, ptr[rip + signs_]);
      case ScalarOp::abs: return vandps(result, a, ptr[rip + magnitudes_]);
      case ScalarOp::round: return vroundps(result, a, quietly);
      case ScalarOp::floor: return vroundps(result, a, quietly | 1);
      case ScalarOp::ceil: return vroundps(result, a, quietly | 2);
      case ScalarOp::sqrt: return vsqrtps(result, a);
      case ScalarOp::add: return vaddps(result, a, b);
      case ScalarOp::subtract: return vsubps(result, a, b);
      case ScalarOp::multiply: return vmulps(result, a, b);
      case ScalarOp::divide: return vdivps(result, a, b);
      case ScalarOp::equal: return vcmpeqps(result, a, b);
      case ScalarOp::not_equal: return vcmpneqps(result, a, b);
      case ScalarOp::less: return vcmpltps(result, a, b);
      case ScalarOp::less_equal: return vcmpleps(result, a, b);
      case ScalarOp::select: return vblendvps(result, c, b, a);
      case ScalarOp::relu: vxorps(result, result, result); return vmaxps(result, result, a);
      case ScalarOp::if_positive: vcmpgtps(result, a, ptr[rip + zeros_]); return vandps(result, result, b);
      case ScalarOp::maximum:
      case ScalarOp::minimum:
        step.op == ScalarOp::maximum ? vmaxps(result, a, b) : vminps(result, a, b);
        vcmpunordps(ymm2, a, a);
        return vblendvps(result, result, a, ymm2);
      default:  // rsqrt
        vsqrtps(result, a);
        vmovaps(ymm2, ptr[rip + ones_]);
        return vdivps(result, ymm2, result);
    }
  }

  std::map<size_t, size_t> last_reads_;  // By array, a step.
  std::map<size_t, Reg64> pointers_;
  std::map<size_t, Ymm> values_;
  std::vector<Ymm> free_ = {ymm4, ymm5, ymm6, ymm7, ymm8, ymm9, ymm10, ymm11, ymm12, ymm13, ymm14, ymm15};
  Xbyak::Label zeros_, ones_, signs_, magnitudes_;
};

}  // namespace

bool CompiledLoop::takes(ScalarOp op) {
  using enum ScalarOp;
  constexpr std::array taken = {copy,      negate, abs,        round,    floor,       ceil,    sqrt,
                                rsqrt,     relu,   add,        subtract, multiply,    divide,  equal,
                                not_equal, less,   less_equal, select,   if_positive, maximum, minimum};
  return has_avx2() && std::ranges::count(taken, op) != 0;
}

std::shared_ptr<const CompiledLoop> CompiledLoop::of(const std::vector<LoopStep>& steps) {
  struct Cache {
    std::mutex mutex;
    std::map<std::vector<LoopStep>, std::shared_ptr<const CompiledLoop>> loops;
    size_t limit = 256;
  };
  static auto* const cache = new Cache;
  const std::scoped_lock lock(cache->mutex);
  if (cache->loops.size() >= cache->limit) {
    std::erase_if(cache->loops, [](const auto& entry) { return entry.second.use_count() <= 1; });
    cache->limit = std::max(cache->limit, 2 * cache->loops.size());
  }
  const auto [entry, is_new] = cache->loops.try_emplace(steps);
  try {
    if (is_new) entry->second = std::make_shared<Generator>(steps);
  } catch (const Xbyak::Error& error) {
    if (error != Xbyak::ERR_CANT_PROTECT && error != Xbyak::ERR_CANT_ALLOC) throw;
  }
  return entry->second;
}

}  // namespace weft::cpu

#else

namespace weft::cpu {

bool CompiledLoop::takes(ScalarOp /*op*/) { return false; }
std::shared_ptr<const CompiledLoop> CompiledLoop::of(const std::vector<LoopStep>& /*steps*/) { return nullptr; }

}  // namespace weft::cpu

#endif
