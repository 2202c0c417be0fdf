// Float32 convolution with one channel in each group, on channels-last images, a vector of channels at a time.

#include <algorithm>
#include <array>

#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/convolution.h"
#include "weft/kernels/cpu/depthwise_lines.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/depthwise_conv.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// Adjacent pixels whose windows have the same `places` inside the image. They share each load of a weight.
template <size_t count>
HWY_INLINE void convolve_pixels(const DepthwiseLines& lines, const DepthwiseLine& line, int64_t first, Range places) {
  const ptrdiff_t channels = lines.channels;
  const ptrdiff_t pixel_step = lines.stride * channels;
  const ptrdiff_t place_step = lines.dilation * channels;
  const float* const corner = line.x + (lines.source_of(first) + places.begin * lines.dilation) * channels;
  const float* const weights = line.weight + places.begin * channels;
  const ptrdiff_t ahead = std::max<ptrdiff_t>(channels * ptrdiff_t{count}, 1024);
  const Epilogue<float> epilogue = line.epilogue;
  for_chunks(static_cast<size_t>(channels), [&, rows = line.rows, y = line.y](auto chunk) WEFT_INLINE_LAMBDA {
    std::array<Vector, count> sums;
    unrolled<count>([&](auto i) WEFT_INLINE_LAMBDA { sums[i] = splat(0); });
    for (const Stretch& row : rows) {
      const float* x = corner + row.a;
      const float* weight = weights + row.b;
      for (int64_t left = places.size(); left > 0; --left, x += place_step, weight += channels) {
        const Vector factor = chunk.load(weight);
        unrolled<count>([&](auto i) WEFT_INLINE_LAMBDA {
          sums[i] = hn::MulAdd(factor, chunk.load(x + static_cast<ptrdiff_t>(i) * pixel_step), sums[i]);
        });
      }
    }
    unrolled<count>([&](auto i) WEFT_INLINE_LAMBDA {
      const ptrdiff_t at = (first + static_cast<ptrdiff_t>(i)) * channels;
      prefetch_for_writing(y + at + chunk.at + ahead);
      chunk.store(finished(sums[i], epilogue, chunk, at), y + at);
    });
  });
}

// Adjacent pixels whose windows overlap, so that each load of x serves several. Up to half a window may hang over each
// end of the line.
template <int64_t window, int64_t stride, int64_t count>
HWY_NOINLINE void slide_pixels(const DepthwiseLines& lines, const DepthwiseLine& line, int64_t first) {
  constexpr int64_t span = (count - 1) * stride + window;
  const ptrdiff_t channels = lines.channels;
  const int64_t source = lines.source_of(first);
  const Range inside = {-source, lines.x_length - source};
  const float* const corner = line.x + source * channels;
  const Epilogue<float> epilogue = line.epilogue.at(first * channels, 0);
  float* const y = line.y + first * channels;
  const auto convolve = [&, rows = line.rows, weights = line.weight](auto chunk) WEFT_INLINE_LAMBDA {
    std::array<Vector, count> sums;
    unrolled<count>([&](auto i) WEFT_INLINE_LAMBDA { sums[i] = splat(0); });
    for (const Stretch& row : rows) {
      std::array<Vector, window> factors;
      unrolled<window>([&](auto place) WEFT_INLINE_LAMBDA {
        factors[place] = chunk.load(weights + row.b + static_cast<ptrdiff_t>(place) * channels);
      });
      const float* x = corner + row.a - channels;
      unrolled<span>([&](auto index) WEFT_INLINE_LAMBDA {
        constexpr auto i = static_cast<int64_t>(decltype(index)::value);
        x += channels;
        asm("" : "+r"(x));  // Or the compiler keeps every pixel's address, more than the registers hold.
        if ((i < window / 2 && i < inside.begin) || (i >= span - window / 2 && i >= inside.end)) return;
        const Vector value = chunk.load(x);
        unrolled<window>([&](auto place) WEFT_INLINE_LAMBDA {
          constexpr int64_t start = i - static_cast<int64_t>(decltype(place)::value);
          if constexpr (start >= 0 && start % stride == 0 && start / stride < count) {
            sums[start / stride] = hn::MulAdd(factors[place], value, sums[start / stride]);
          }
        });
      });
    }
    unrolled<count>([&](auto i) WEFT_INLINE_LAMBDA {
      const ptrdiff_t at = static_cast<ptrdiff_t>(i) * channels;
      chunk.store(finished(sums[i], epilogue, chunk, at), y + at);
    });
  };
  const auto size = static_cast<size_t>(channels);
  for (size_t at = 0; at + lanes <= size; at += lanes) convolve(Chunk<true>{at});
  // Some channels are done twice.
  if (size % lanes != 0) convolve(Chunk<true>{size - lanes});
}

constexpr int64_t most_sliding = 7;
constexpr int64_t least_sliding = 4;

template <int64_t window, int64_t stride>
void slide_along(const DepthwiseLines& lines, const DepthwiseLine& line, Range pixels) {
  int64_t pixel = pixels.begin;
  for (; pixel + most_sliding <= pixels.end; pixel += most_sliding) {
    slide_pixels<window, stride, most_sliding>(lines, line, pixel);
  }
  for (; pixel < pixels.end; pixel += least_sliding) {
    slide_pixels<window, stride, least_sliding>(lines, line, std::min(pixel, pixels.end - least_sliding));
  }
}

using LineRoutine = void (*)(const DepthwiseLines&, const DepthwiseLine&, Range);

// Null for all but the usual windows.
LineRoutine sliding_routine(const DepthwiseLines& lines) {
  const int64_t overhang = lines.source_of(lines.length - 1) + lines.window - lines.x_length;
  if (lines.dilation != 1 || lines.stride > 2 || std::max(lines.padding, overhang) > lines.window / 2 ||
      lines.channels < static_cast<int64_t>(lanes)) {
    return nullptr;
  }
  switch (lines.window) {
    case 3: return lines.stride == 1 ? slide_along<3, 1> : slide_along<3, 2>;
    case 5: return lines.stride == 1 ? slide_along<5, 1> : slide_along<5, 2>;
    case 7: return lines.stride == 1 ? slide_along<7, 1> : nullptr;
    default: return nullptr;
  }
}

}  // namespace

void convolve_line(const DepthwiseLines& lines, const DepthwiseLine& line, Range pixels) {
  const LineRoutine slide = sliding_routine(lines);
  if (slide != nullptr && pixels.size() >= least_sliding) return slide(lines, line, pixels);
  const Range whole_window = {0, lines.window};
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t inner = pixel < lines.inner.begin ? 0 : std::min(lines.inner.end, pixels.end) - pixel;
    if (inner >= 6) {
      convolve_pixels<6>(lines, line, pixel, whole_window);
      pixel += 6;
    } else if (inner >= 2) {
      convolve_pixels<2>(lines, line, pixel, whole_window);
      pixel += 2;
    } else {
      convolve_pixels<1>(lines, line, pixel, lines.places_of(pixel));
      ++pixel;
    }
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
namespace {

HWY_EXPORT(convolve_line);

std::unique_ptr<Kernel> make_conv(const Signature& signature, int threads) {
  const Shape& y = signature.outputs[0].shape;
  const DepthwiseLines lines(signature.node.attributes, signature.inputs[0].shape, y);
  const EpilogueInputs epilogue(signature.node);
  const int64_t pixels = element_count(y) / lines.channels;
  const int parts = parts_for(static_cast<double>(pixels * element_count(signature.inputs[1].shape)) / 2, threads);
  return kernel_from("depthwise convolution" + epilogue.names(), [=](const Arguments& arguments) {
    for_shares(pixels, parts, [&](Range share) {
      for (int64_t index = share.begin / lines.length; index * lines.length < share.end; ++index) {
        const int64_t first = index * lines.length;
        const DepthwiseLine line = {.x = arguments.input<float>(0) + index / std::ssize(lines.rows) * lines.x_elements,
                                    .weight = arguments.input<float>(1),
                                    .y = arguments.output<float>() + first * lines.channels,
                                    .rows = lines.rows[index % std::ssize(lines.rows)],
                                    .epilogue = epilogue.in<float>(arguments).at(first * lines.channels, 0)};
        convolve_depthwise(lines, line,
                           {std::max<int64_t>(share.begin - first, 0), std::min(share.end - first, lines.length)});
      }
    });
  });
}

const bool registered = add_kernels({{"cpu.depthwise_conv", make_conv}});

}  // namespace

void convolve_depthwise(const DepthwiseLines& lines, const DepthwiseLine& line, Range pixels) {
  HWY_DYNAMIC_DISPATCH(convolve_line)(lines, line, pixels);
}

Variable lower_depthwise_conv(const Node& node, const Variables& inputs) {
  const Dims& dims = inputs[1].dims();
  const Variable weight = transposed(reshaped(inputs[1], {dims[0], element_count(dims) / dims[0]}), {1, 0});
  return apply(depthwise_conv, {inputs[0], weight}, conv_attributes(node));
}

}  // namespace weft::cpu
#endif
