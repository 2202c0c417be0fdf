// The code is for AVX2 on processors with AVX-512 too: one pass of it is mostly bound by memory.

#include "weft/kernels/cpu/compiled_loop.h"

#ifdef __x86_64__

#include <xbyak/xbyak.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <optional>

#include "weft/kernels/cpu/instruction_set.h"

namespace weft::cpu {
namespace {

using Xbyak::Reg64;
using Xbyak::Ymm;

// rdi is the table of arrays, rsi their length and rdx the position. ymm0 to ymm2 take the operands that are in memory,
// and ymm3 a result that finds no other register. In a register, any integer is an int32.
class Generator final : public CompiledLoop, Xbyak::CodeGenerator {
 public:
  explicit Generator(const std::vector<LoopStep>& steps)
      : Xbyak::CodeGenerator(frame_bytes + steps.size() * step_bytes, Xbyak::DontSetProtectRWE) {
    for (size_t index = 0; index < steps.size(); ++index) {
      for (const size_t operand : steps[index].operands) last_reads_[operand] = index;
    }
    // First, since UndefinedBehaviorSanitizer reads the bytes before a function that it calls.
    for (const float value : {0.F, 1.F, -128.F, 127.F, 255.F, -32768.F, 32767.F}) add_constant(bits_of(value));
    add_constant(sign_bit);
    add_constant(~sign_bit);
    set_entry(getCurr<Entry>());
    endbr64();
    for (const Reg64& saved : {rbx, rbp, r12, r13, r14, r15}) push(saved);
    load_pointers(steps);
    xor_(edx, edx);
    Xbyak::Label turn;
    align(32);
    L(turn);
    for (size_t index = 0; index < steps.size(); ++index) add_step(steps[index], index);
    add(rdx, lanes);
    cmp(rdx, rsi);
    jb(turn, T_NEAR);
    for (const Reg64& saved : {r15, r14, r13, r12, rbp, rbx}) pop(saved);
    vzeroupper();
    ret();
    setProtectModeRE();
  }

 private:
  // Upper bounds.
  static constexpr size_t frame_bytes = 768;
  static constexpr size_t step_bytes = 128;

  static constexpr uint32_t sign_bit = 0x8000'0000;
  static uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

  void add_constant(uint32_t bits) {
    align(32);
    L(constants_[bits]);
    for (size_t lane = 0; lane < lanes; ++lane) dd(bits);
  }
  Xbyak::Address constant(uint32_t bits) { return ptr[rip + constants_.at(bits)]; }

  // For as many of the arrays in memory as there are registers. The others' are loaded at each use.
  void load_pointers(const std::vector<LoopStep>& steps) {
    std::vector<Reg64> unused = {rcx, r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15};
    std::vector<size_t> made;
    const auto keep = [&](size_t array) {
      if (unused.empty() || !pointers_.emplace(array, unused.back()).second) return;
      mov(unused.back(), ptr[rdi + array * sizeof(void*)]);
      unused.pop_back();
    };
    for (size_t index = 0; index < steps.size() && !unused.empty(); ++index) {
      for (const size_t operand : steps[index].operands) {
        if (std::ranges::count(made, operand) == 0) keep(operand);
      }
      made.push_back(steps[index].target);
      if (steps[index].is_kept) keep(steps[index].target);
    }
  }

  Xbyak::Address memory_of(size_t array, DType dtype, bool is_uniform) {
    const auto found = pointers_.find(array);
    if (found == pointers_.end()) mov(rax, ptr[rdi + array * sizeof(void*)]);
    const Reg64 base = found != pointers_.end() ? found->second : rax;
    return is_uniform ? ptr[base] : ptr[base + rdx * static_cast<int>(size_of(dtype))];
  }

  void load(const Ymm& value, const Xbyak::Address& source, DType dtype) {
    switch (dtype) {
      case u8: return vpmovzxbd(value, source);
      case i8: return vpmovsxbd(value, source);
      case i16: return vpmovsxwd(value, source);
      default: return vmovups(value, source);
    }
  }

  void store(const Xbyak::Address& target, const Ymm& value, DType dtype) {
    if (size_of(dtype) == 4) return vmovups(target, value);
    vextracti128(xmm2, value, 1);
    vpackssdw(xmm2, Xbyak::Xmm(value.getIdx()), xmm2);
    if (dtype == i16) return vmovups(target, xmm2);
    dtype == u8 ? vpackuswb(xmm2, xmm2, xmm2) : vpacksswb(xmm2, xmm2, xmm2);
    vmovq(target, xmm2);
  }

  Ymm operand_of(const LoopStep& step, size_t side) {
    const size_t array = step.operands.at(side);
    if (const auto held = values_.find(array); held != values_.end()) return held->second;
    const auto first = static_cast<int>(std::ranges::find(step.operands, array) - step.operands.begin());
    if (first == static_cast<int>(side)) {
      load(Ymm(first), memory_of(array, step.operand_dtype, step.is_uniform.at(side)), step.operand_dtype);
    }
    return Ymm(first);
  }

  void add_step(const LoopStep& step, size_t index) {
    const std::array operands = {operand_of(step, 0), operand_of(step, 1), operand_of(step, 2)};
    const auto last_read = last_reads_.find(step.target);
    const bool is_read = last_read != last_reads_.end() && last_read->second > index;
    const bool is_held = is_read && !free_.empty();
    const Ymm result = is_held ? free_.back() : ymm3;
    compute(step, result, operands);
    if (step.is_kept || (is_read && !is_held)) store(memory_of(step.target, step.dtype, false), result, step.dtype);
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
      case ScalarOp::cast: return convert(step, result, a);
      case ScalarOp::negate: return vxorps(result, a, constant(sign_bit));
      case ScalarOp::abs: return vandps(result, a, constant(~sign_bit));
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
      case ScalarOp::if_positive: vcmpgtps(result, a, constant(bits_of(0))); return vandps(result, result, b);
      case ScalarOp::maximum:
      case ScalarOp::minimum:
        step.op == ScalarOp::maximum ? vmaxps(result, a, b) : vminps(result, a, b);
        vcmpunordps(ymm2, a, a);
        return vblendvps(result, result, a, ymm2);
      default:  // rsqrt
        vsqrtps(result, a);
        vmovaps(ymm2, constant(bits_of(1)));
        return vdivps(result, ymm2, result);
    }
  }

  // A float saturates, and NaN gives zero.
  void convert(const LoopStep& step, const Ymm& result, const Ymm& a) {
    if (step.dtype == f32) return vcvtdq2ps(result, a);
    if (step.operand_dtype != f32) return vmovaps(result, a);
    const float highest = step.dtype == u8 ? 255 : step.dtype == i8 ? 127 : 32767;
    vcmpordps(result, a, a);
    vandps(result, result, a);
    vmaxps(result, result, constant(bits_of(step.dtype == u8 ? 0 : -highest - 1)));
    vminps(result, result, constant(bits_of(highest)));
    vcvttps2dq(result, result);
  }

  std::map<size_t, size_t> last_reads_;  // By array, a step.
  std::map<size_t, Reg64> pointers_;
  std::map<size_t, Ymm> values_;
  std::vector<Ymm> free_ = {ymm4, ymm5, ymm6, ymm7, ymm8, ymm9, ymm10, ymm11, ymm12, ymm13, ymm14, ymm15};
  std::map<uint32_t, Xbyak::Label> constants_;  // By their bits.
};

}  // namespace

bool CompiledLoop::takes(ScalarOp op, DType operand, DType result) {
  using enum ScalarOp;
  constexpr std::array taken = {copy,      negate, abs,        round,    floor,       ceil,    sqrt,
                                rsqrt,     relu,   add,        subtract, multiply,    divide,  equal,
                                not_equal, less,   less_equal, select,   if_positive, maximum, minimum};
  if (!has_avx2()) return false;
  if (op != cast) return operand == f32 && result == f32 && std::ranges::count(taken, op) != 0;
  const bool is_byte = operand == u8 || operand == i8;
  if (result == f32) return is_byte || operand == i16 || operand == i32;
  return operand == f32 ? result == u8 || result == i8 || result == i16 : is_byte && (result == i16 || result == i32);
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

bool CompiledLoop::takes(ScalarOp /*op*/, DType /*operand*/, DType /*result*/) { return false; }
std::shared_ptr<const CompiledLoop> CompiledLoop::of(const std::vector<LoopStep>& /*steps*/) { return nullptr; }

}  // namespace weft::cpu

#endif
