#include "weft/kernels/cpu/group_loops.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "weft/kernels/reference/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/group_loops.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/cache_control.h>

#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

template <class T>
using Tag = hn::CappedTag<T, overrun_bytes / sizeof(T)>;

template <ScalarOp op, class Lanes>
HWY_INLINE Lanes combined(Lanes a, Lanes b) {
  if constexpr (op == ScalarOp::add) {
    return hn::Add(a, b);
  } else if constexpr (op == ScalarOp::subtract) {
    return hn::Sub(a, b);
  } else if constexpr (op == ScalarOp::multiply) {
    return hn::Mul(a, b);
  } else if constexpr (std::is_integral_v<hn::TFromV<Lanes>>) {
    return op == ScalarOp::maximum ? hn::Max(a, b) : hn::Min(a, b);
  } else {
    return op == ScalarOp::maximum ? maximum(a, b) : minimum(a, b);
  }
}

template <ScalarOp op, class T>
T combined_elements(T a, T b) {
  namespace scalar = reference::arithmetic;
  if constexpr (op == ScalarOp::add) return scalar::add(a, b);
  if constexpr (op == ScalarOp::subtract) return scalar::subtract(a, b);
  if constexpr (op == ScalarOp::multiply) return scalar::multiply(a, b);
  return op == ScalarOp::maximum ? scalar::maximum(a, b) : scalar::minimum(a, b);
}

template <ScalarOp op, class T>
void combine(void* result, const void* a, const void* b, const void* /*c*/, size_t count) {
  constexpr Tag<T> d;
  constexpr size_t lanes = hn::MaxLanes(d);
  auto* to = static_cast<T*>(result);
  const auto* left = static_cast<const T*>(a);
  const auto* right = static_cast<const T*>(b);
  size_t at = 0;
  for (; at + lanes <= count; at += lanes) {
    hn::StoreU(combined<op>(hn::LoadU(d, left + at), hn::LoadU(d, right + at)), d, to + at);
  }
  for (; at < count; ++at) to[at] = combined_elements<op>(left[at], right[at]);
}

template <class T>
HWY_INLINE auto lanes_of(const GroupStep::Lanes& bytes) {
  return hn::BitCast(Tag<hwy::MakeUnsigned<T>>(),
                     hn::LoadU(Tag<uint8_t>(), reinterpret_cast<const uint8_t*>(bytes.data())));
}

// A group is runs of the target's length. Adding them up as they lie also fills the lanes between the groups, with
// nonsense that the shuffle leaves out. With `known_runs`, they are that many, and no longer than a vector.
template <ScalarOp op, class T, size_t known_runs = 0>
void fold(const GroupStep& step, void* target, const void* source, size_t groups) {
  constexpr Tag<T> d;
  const auto order = hn::IndicesFromVec(d, lanes_of<T>(step.order));
  const auto has_last = hn::MaskFromVec(hn::BitCast(d, lanes_of<T>(step.has_last)));
  const size_t length = step.source_length;
  const size_t run = step.target_length;
  const size_t together = step.together;
  const size_t whole_runs = (length - 1) / run;  // Before the last.
  const size_t last = whole_runs * run;
  for (size_t group = 0; group < groups; group += together) {
    const T* from = static_cast<const T*>(source) + group * length;
    T* to = static_cast<T*>(target) + group * run;
    size_t at = 0;
    do {
      auto total = hn::LoadU(d, from + at);
      for (size_t term = 1; term < (known_runs != 0 ? known_runs - 1 : whole_runs); ++term) {
        total = combined<op>(total, hn::LoadU(d, from + at + term * run));
      }
      total = hn::IfThenElse(has_last, combined<op>(total, hn::LoadU(d, from + at + last)), total);
      hn::StoreU(hn::TableLookupLanes(total, order), d, to + at);
      at += hn::MaxLanes(d);
    } while (known_runs == 0 && at < run);
  }
}

// Short groups of floats to one each, with no shuffle across the halves of a vector, which is slow. Each half first
// takes the quads of one group.
template <ScalarOp op>
void fold_quads(const GroupStep& step, void* target, const void* source, size_t groups) {
  constexpr hn::CappedTag<float, 8> d;
  constexpr hn::Repartition<double, decltype(d)> pairs;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const size_t length = step.source_length;
  const size_t last = (length - 1) / 4 * 4;
  const auto has_last = hn::Lt(hn::Dup128VecFromValues(d, 0, 1, 2, 3), hn::Set(d, static_cast<float>(length - last)));
  const auto identity = hn::Set(d, op == ScalarOp::add        ? -0.F
                                   : op == ScalarOp::multiply ? 1
                                   : op == ScalarOp::maximum  ? -infinity
                                                              : infinity);
  const auto* from = static_cast<const float*>(source);
  auto* to = static_cast<float*>(target);
  for (; groups >= hn::MaxLanes(d);
       groups -= hn::MaxLanes(d), from += hn::MaxLanes(d) * length, to += hn::MaxLanes(d)) {
    std::array<hn::Vec<decltype(d)>, 4> quads;
    const auto load = [&](size_t i, size_t at)
                          WEFT_INLINE_LAMBDA { return load_quads(d, from + i * length + at, length); };
    unrolled<4>([&](auto i) WEFT_INLINE_LAMBDA { quads[i] = hn::IfThenElse(has_last, load(i, last), identity); });
    for (size_t at = last; at != 0; at -= 4) {
      unrolled<4>([&](auto i) WEFT_INLINE_LAMBDA { quads[i] = combined<op>(load(i, at - 4), quads[i]); });
    }
    const auto halved = [&](auto tag, auto a, auto b) WEFT_INLINE_LAMBDA {
      return combined<op>(hn::BitCast(d, hn::InterleaveLower(tag, hn::BitCast(tag, a), hn::BitCast(tag, b))),
                          hn::BitCast(d, hn::InterleaveUpper(tag, hn::BitCast(tag, a), hn::BitCast(tag, b))));
    };
    hn::StoreU(halved(pairs, halved(d, quads[0], quads[1]), halved(d, quads[2], quads[3])), d, to);
  }
  for (; groups > 0; --groups, from += length)
    *to++ = std::accumulate(from + 1, from + length, *from, combined_elements<op, float>);
}

template <ScalarOp op>
void fold_pairs(const GroupStep& /*step*/, void* target, const void* source, size_t groups) {
  const auto* from = static_cast<const float*>(source);
  auto* to = static_cast<float*>(target);
  size_t group = 0;
  for (; group + lanes <= groups; group += lanes) {
    const Vector low = hn::LoadU(floats, from + 2 * group);
    const Vector high = hn::LoadU(floats, from + 2 * group + lanes);
    hn::StoreU(combined<op>(hn::ConcatEven(floats, high, low), hn::ConcatOdd(floats, high, low)), floats, to + group);
  }
  for (; group < groups; ++group) to[group] = combined_elements<op>(from[2 * group], from[2 * group + 1]);
}

// Only float32 has special folds. They also serve the 16-bit floats, whose copies are twice as quick to keep up with.
template <ScalarOp op>
GroupStep::Loop short_fold_of(size_t length, size_t run) {
  if (run == 1) return length == 2 ? fold_pairs<op> : fold_quads<op>;
  const size_t runs = run > lanes ? 0 : (length + run - 1) / run;
  return runs == 2 ? fold<op, float, 2> : runs == 3 ? fold<op, float, 3> : fold<op, float>;
}

template <class T>
void repeat(const GroupStep& step, void* target, const void* source, size_t groups) {
  constexpr Tag<T> d;
  constexpr size_t lanes = hn::MaxLanes(d);
  const auto order = hn::IndicesFromVec(d, lanes_of<T>(step.order));
  const size_t run = step.source_length;
  const size_t length = step.target_length;
  const size_t together = step.together;
  const size_t period = std::max(lanes / run, size_t{1}) * run;
  for (size_t group = 0; group < groups; group += together) {
    const T* from = static_cast<const T*>(source) + group * run;
    T* to = static_cast<T*>(target) + group * length;
    const auto first = hn::TableLookupLanes(hn::LoadU(d, from), order);
    size_t copy = 0;
    do {
      hn::StoreU(first, d, to + copy);
      for (size_t at = lanes; at < run; at += lanes) hn::StoreU(hn::LoadU(d, from + at), d, to + copy + at);
      copy += period;
    } while (copy < length);
  }
}

template <class T>
void fill(void* target, const void* element, size_t count) {
  constexpr Tag<T> d;
  T value;
  std::memcpy(&value, element, sizeof value);
  for (size_t at = 0; at < count; at += hn::MaxLanes(d)) hn::StoreU(hn::Set(d, value), d, static_cast<T*>(target) + at);
}

using TypedLoops = std::pair<Loop, GroupStep::Loop>;  // Combining and folding.

template <ScalarOp op, class T>
TypedLoops loops_of() {
  if constexpr (op != ScalarOp::maximum && op != ScalarOp::minimum && std::is_signed_v<T> && std::is_integral_v<T>) {
    return loops_of<op, std::make_unsigned_t<T>>();  // Wrapping arithmetic gives the same bits.
  } else if constexpr (op == ScalarOp::subtract) {
    return {combine<op, T>, nullptr};
  } else {
    return {combine<op, T>, fold<op, T>};
  }
}

}  // namespace

TypedLoops typed_loops(ScalarOp op, DType dtype) {
  return dispatch(dtype == boolean ? u8 : dtype, [&]<class T>() -> TypedLoops {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
      if (op == ScalarOp::add) return loops_of<ScalarOp::add, T>();
      if (op == ScalarOp::subtract) return loops_of<ScalarOp::subtract, T>();
      if (op == ScalarOp::multiply) return loops_of<ScalarOp::multiply, T>();
      if (op == ScalarOp::maximum || op == ScalarOp::logical_or) return loops_of<ScalarOp::maximum, T>();
      if (op == ScalarOp::minimum || op == ScalarOp::logical_and) return loops_of<ScalarOp::minimum, T>();
    }
    return {};
  });
}

GroupStep::Loop float_fold(ScalarOp op, size_t length, size_t run) {
  switch (op) {
    case ScalarOp::add: return short_fold_of<ScalarOp::add>(length, run);
    case ScalarOp::multiply: return short_fold_of<ScalarOp::multiply>(length, run);
    case ScalarOp::maximum: return short_fold_of<ScalarOp::maximum>(length, run);
    default: return short_fold_of<ScalarOp::minimum>(length, run);
  }
}

std::pair<FillLoop, GroupStep::Loop> spreading_loops(size_t element_bytes) {
  switch (element_bytes) {
    case 1: return {fill<uint8_t>, repeat<uint8_t>};
    case 2: return {fill<uint16_t>, repeat<uint16_t>};
    case 4: return {fill<uint32_t>, repeat<uint32_t>};
    default: return {fill<uint64_t>, repeat<uint64_t>};
  }
}

void stream_lines(std::byte* target, const std::byte* source, size_t count) {
  constexpr Tag<uint8_t> d;
  for (size_t at = 0; at < count; at += hn::MaxLanes(d)) {
    hn::Stream(hn::LoadU(d, reinterpret_cast<const uint8_t*>(source + at)), d, reinterpret_cast<uint8_t*>(target + at));
  }
}

size_t vector_bytes() { return hn::MaxLanes(Tag<uint8_t>()); }

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(typed_loops);
HWY_EXPORT(float_fold);
HWY_EXPORT(spreading_loops);
HWY_EXPORT(stream_lines);
HWY_EXPORT(vector_bytes);

namespace {

// Up to here, loading more runs is faster than another step.
constexpr size_t most_short_runs = 5;
constexpr size_t most_in_quads = 40;

void set_lane(GroupStep::Lanes& lanes, size_t lane, size_t bytes, uint64_t value) {
  static_assert(HWY_IS_LITTLE_ENDIAN);
  std::memcpy(&lanes.at(lane * bytes), &value, bytes);
}

}  // namespace

GroupStep repeating_step(size_t element_bytes, size_t groups, size_t count, size_t length) {
  const size_t lanes = HWY_DYNAMIC_DISPATCH(vector_bytes)() / element_bytes;
  GroupStep step = {.groups = groups, .source_length = length, .target_length = count * length};
  step.loop = HWY_DYNAMIC_DISPATCH(spreading_loops)(element_bytes).second;
  step.together = std::max<size_t>(lanes / step.target_length, 1);
  for (size_t lane = 0; lane < lanes; ++lane) {
    set_lane(step.order, lane, element_bytes, lane / step.target_length * length + lane % length);
  }
  return step;
}

void add_folding_steps(std::vector<GroupStep>& steps, ScalarOp reduction, DType dtype, size_t groups, size_t count,
                       size_t length) {
  const size_t bytes = size_of(dtype);
  const size_t lanes = HWY_DYNAMIC_DISPATCH(vector_bytes)() / bytes;
  while (count > 1) {
    const bool is_quads = dtype == f32 && length == 1 && count <= most_in_quads;
    const size_t left =
        is_quads ? 1 : std::clamp<size_t>(lanes / length, 1, (count + most_short_runs - 1) / most_short_runs);
    const size_t whole = count * length;
    const size_t run = left * length;
    GroupStep step = {.groups = groups, .source_length = whole, .target_length = run};
    step.loop = dtype == f32 ? HWY_DYNAMIC_DISPATCH(float_fold)(reduction, whole, run)
                             : HWY_DYNAMIC_DISPATCH(typed_loops)(reduction, dtype).second;
    step.together = run < lanes ? (lanes - run) / whole + 1 : 1;
    for (size_t lane = 0; lane < lanes; ++lane) {
      set_lane(step.order, lane, bytes, std::min(lane / run * whole + lane % run, lanes - 1));
      set_lane(step.has_last, lane, bytes, lane % whole <= (whole - 1) % run ? ~uint64_t{0} : 0);
    }
    steps.push_back(step);
    count = left;
  }
}

FillLoop fill_loop(size_t element_bytes) { return HWY_DYNAMIC_DISPATCH(spreading_loops)(element_bytes).first; }

void stream_bytes(std::byte* target, const std::byte* source, size_t count) {
  constexpr size_t line = 64;
  const size_t head = std::min(-reinterpret_cast<uintptr_t>(target) % line, count);
  const size_t tail = head + (count - head) / line * line;
  std::memcpy(target, source, head);
  HWY_DYNAMIC_DISPATCH(stream_lines)(target + head, source + head, tail - head);
  std::memcpy(target + tail, source + tail, count - tail);
}

void end_streaming() { hwy::FlushStream(); }

Loop combining_loop(ScalarOp op, DType dtype) { return HWY_DYNAMIC_DISPATCH(typed_loops)(op, dtype).first; }

}  // namespace weft::cpu
#endif
