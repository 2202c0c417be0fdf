// Float32 softmax, and layer and RMS normalization, a row at a time while it is in the cache.

#include <algorithm>
#include <cmath>
#include <limits>

#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/parallel.h"
#include "weft/kernels/cpu/vector_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/row_kernels.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

void softmax_rows(const Arguments& arguments, Range rows, int64_t width, bool gives_logarithm) {
  constexpr float lowest = -std::numeric_limits<float>::infinity();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* x = arguments.input<float>(0) + row * width;
    float* y = arguments.output<float>() + row * width;
    Vector peak = splat(lowest);
    for_chunks(width, [&](auto chunk) HWY_ATTR { peak = hn::Max(peak, chunk.load(x, lowest)); });
    peak = hn::MaxOfLanes(floats, peak);
    const float total = sum_of(width, [=](auto chunk) HWY_ATTR {
      const Vector weight = exp(chunk.load(x) - peak);
      chunk.store(weight, y);
      return weight;
    });
    const Vector correction = splat(gives_logarithm ? std::log(total) : 1 / total);
    for_chunks(width, [=](auto chunk) HWY_ATTR {
      chunk.store(gives_logarithm ? chunk.load(x) - peak - correction : chunk.load(y) * correction, y);
    });
  }
}

void normalize_rows(const Arguments& arguments, Range rows, int64_t width, float epsilon) {
  const auto* scale = arguments.input<float>(1);
  const auto* bias = arguments.input<float>(2);
  const auto count = static_cast<float>(width);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* x = arguments.input<float>(0) + row * width;
    float* y = arguments.output<float>(0) + row * width;
    const float mean = sum_of(width, [=](auto chunk) HWY_ATTR { return chunk.load(x); }) / count;
    const auto centred = [=](auto chunk) HWY_ATTR { return chunk.load(x) - splat(mean); };
    const float variance = sum_of(width, [=](auto chunk) HWY_ATTR { return centred(chunk) * centred(chunk); }) / count;
    const float inverse = 1 / std::sqrt(variance + epsilon);
    for_chunks(width, [=](auto chunk) HWY_ATTR {
      chunk.store(hn::MulAdd(centred(chunk) * splat(inverse), chunk.load(scale), chunk.load(bias)), y);
    });
    arguments.output<float>(1)[row] = mean;
    arguments.output<float>(2)[row] = inverse;
  }
}

// Adds these rows' share of the gradients of the scale and of the bias to `sums`, [2, width], unless that is null.
void normalize_rows_gradient(const Arguments& arguments, Range rows, int64_t width, bool gives_dx, float* sums) {
  const auto* scale = arguments.input<float>(2);
  const auto count = static_cast<float>(width);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* dy = arguments.input<float>(0) + row * width;
    const float* x = arguments.input<float>(1) + row * width;
    float* dx = arguments.output<float>(0) + row * width;
    const Vector mean = splat(arguments.input<float>(3)[row]);
    const Vector inverse = splat(arguments.input<float>(4)[row]);
    const auto normal = [=](auto chunk) HWY_ATTR { return (chunk.load(x) - mean) * inverse; };
    const auto scaled = [=](auto chunk) HWY_ATTR { return chunk.load(dy) * chunk.load(scale); };
    for_chunks(sums != nullptr ? width : 0, [=](auto chunk) HWY_ATTR {
      const Vector gradient = chunk.load(dy);
      chunk.store(hn::MulAdd(gradient, normal(chunk), chunk.load(sums)), sums);
      chunk.store(gradient + chunk.load(sums + width), sums + width);
    });
    if (!gives_dx) continue;
    const Vector shift = splat(sum_of(width, scaled) / count);
    const Vector tilt =
        splat(sum_of(width, [=](auto chunk) HWY_ATTR { return scaled(chunk) * normal(chunk); }) / count);
    for_chunks(width, [=](auto chunk) HWY_ATTR {
      chunk.store(hn::NegMulAdd(normal(chunk), tilt, scaled(chunk) - shift) * inverse, dx);
    });
  }
}

void rms_rows(const Arguments& arguments, Range rows, int64_t width, float epsilon) {
  const auto* scale = arguments.input<float>(1);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* x = arguments.input<float>(0) + row * width;
    float* y = arguments.output<float>(0) + row * width;
    const float squares = sum_of(width, [=](auto chunk) HWY_ATTR { return chunk.load(x) * chunk.load(x); });
    const float inverse = 1 / std::sqrt(squares / static_cast<float>(width) + epsilon);
    for_chunks(width, [=](auto chunk) HWY_ATTR { chunk.store(chunk.load(x) * splat(inverse) * chunk.load(scale), y); });
    arguments.output<float>(1)[row] = inverse;
  }
}

// The same, with the scale alone.
void rms_rows_gradient(const Arguments& arguments, Range rows, int64_t width, bool gives_dx, float* sums) {
  const auto* scale = arguments.input<float>(2);
  const auto count = static_cast<float>(width);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* dy = arguments.input<float>(0) + row * width;
    const float* x = arguments.input<float>(1) + row * width;
    float* dx = arguments.output<float>(0) + row * width;
    const Vector inverse = splat(arguments.input<float>(3)[row]);
    const auto normal = [=](auto chunk) HWY_ATTR { return chunk.load(x) * inverse; };
    const auto scaled = [=](auto chunk) HWY_ATTR { return chunk.load(dy) * chunk.load(scale); };
    for_chunks(sums != nullptr ? width : 0, [=](auto chunk) HWY_ATTR {
      chunk.store(hn::MulAdd(chunk.load(dy), normal(chunk), chunk.load(sums)), sums);
    });
    if (!gives_dx) continue;
    const Vector tilt =
        splat(sum_of(width, [=](auto chunk) HWY_ATTR { return scaled(chunk) * normal(chunk); }) / count);
    for_chunks(width, [=](auto chunk)
                          HWY_ATTR { chunk.store(hn::NegMulAdd(normal(chunk), tilt, scaled(chunk)) * inverse, dx); });
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
namespace {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(normalize_rows);
HWY_EXPORT(normalize_rows_gradient);
HWY_EXPORT(rms_rows);
HWY_EXPORT(rms_rows_gradient);

struct Rows {
  int64_t width = 0;
  int64_t count = 0;
  int parts = 1;

  Rows(const Signature& signature, int threads) {
    const Shape& shape = signature.inputs[0].shape;
    width = shape.back();
    count = element_count(Shape(shape.begin(), shape.end() - 1));
    parts = parts_for(6 * static_cast<double>(count) * static_cast<double>(width + 16), threads);
  }
};

template <bool gives_logarithm>
std::unique_ptr<Kernel> make_softmax(const Signature& signature, int threads) {
  return kernel_from(std::string(signature.node.op->name),
                     [rows = Rows(signature, threads)](const Arguments& arguments) {
                       for_shares(rows.count, rows.parts, [&](Range share) {
                         HWY_DYNAMIC_DISPATCH(softmax_rows)(arguments, share, rows.width, gives_logarithm);
                       });
                     });
}

template <bool is_centred>
std::unique_ptr<Kernel> make_norm(const Signature& signature, int threads) {
  const auto epsilon = static_cast<float>(signature.node.attributes.real("epsilon"));
  const auto run = [rows = Rows(signature, threads), epsilon](const Arguments& arguments) {
    const auto normalize = is_centred ? HWY_DYNAMIC_POINTER(normalize_rows) : HWY_DYNAMIC_POINTER(rms_rows);
    for_shares(rows.count, rows.parts, [&](Range share) { normalize(arguments, share, rows.width, epsilon); });
  };
  return kernel_from(std::string(signature.node.op->name), run);
}

template <bool is_centred>
std::unique_ptr<Kernel> make_norm_gradient(const Signature& signature, int threads) {
  constexpr int weights = is_centred ? 2 : 1;
  const Rows rows(signature, threads);
  const size_t part_bytes = cache_aligned(weights * static_cast<size_t>(rows.width) * sizeof(float));
  const bool gives_dx = !signature.node.attributes.has(skips_dx_key);
  const bool gives_sums = !signature.node.attributes.has(skips_sums_key);
  const auto run = [=, add = loop_for(ScalarOp::add, f32, f32)](const Arguments& arguments) {
    const auto differentiate =
        is_centred ? HWY_DYNAMIC_POINTER(normalize_rows_gradient) : HWY_DYNAMIC_POINTER(rms_rows_gradient);
    const auto sums_of = [&](int part) {
      return reinterpret_cast<float*>(arguments.scratch + static_cast<size_t>(part) * part_bytes);
    };
    in_parallel(rows.parts, [&](int part) {
      float* sums = gives_sums ? sums_of(part) : nullptr;
      if (gives_sums) std::fill_n(sums, weights * rows.width, 0.F);
      differentiate(arguments, share_of(rows.count, part, rows.parts), rows.width, gives_dx, sums);
    });
    if (!gives_sums) return;
    for (int part = 1; part < rows.parts; ++part) {
      add(sums_of(0), sums_of(0), sums_of(part), nullptr, weights * rows.width);
    }
    for (int weight = 0; weight < weights; ++weight) {
      std::copy_n(sums_of(0) + weight * rows.width, rows.width, arguments.output<float>(1 + weight));
    }
  };
  return kernel_from(std::string(signature.node.op->name), run, static_cast<size_t>(rows.parts) * part_bytes);
}

const bool registered = add_kernels({
    {"softmax", make_softmax<false>, gives_float32},
    {"log_softmax", make_softmax<true>, gives_float32},
    {"layer_norm", make_norm<true>, gives_float32},
    {"layer_norm_gradient", make_norm_gradient<true>, gives_float32},
    {"rms_norm", make_norm<false>, gives_float32},
    {"rms_norm_gradient", make_norm_gradient<false>, gives_float32},
});

}  // namespace
}  // namespace weft::cpu
#endif
