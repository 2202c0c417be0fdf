// The weight gradient of a float32 depthwise convolution. Each thread sums its own lines, as [places, channels].

#include <algorithm>
#include <array>

#include "weft/kernels/cpu/convolution.h"
#include "weft/kernels/cpu/depthwise_lines.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/transposing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/depthwise_weight_gradient.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// One place in each of `count` rows of the window. They share each load of dy.
template <size_t count>
HWY_INLINE void add_place(const DepthwiseLines& lines, const Stretch* rows, const float* x, const float* dy,
                          int64_t pixels, float* sums) {
  const ptrdiff_t channels = lines.channels;
  const ptrdiff_t x_step = lines.stride * channels;
  std::array<const float*, count> sources;
  unrolled<count>([&](auto i) WEFT_INLINE_LAMBDA { sources[i] = x + rows[i].a; });
  for_chunks(static_cast<size_t>(channels), [&](auto chunk) WEFT_INLINE_LAMBDA {
    std::array<Vector, count> own;
    unrolled<count>([&](auto i) WEFT_INLINE_LAMBDA { own[i] = splat(0); });
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const Vector slope = chunk.load(dy + pixel * channels);
      unrolled<count>([&](auto i) WEFT_INLINE_LAMBDA {
        own[i] = hn::MulAdd(slope, chunk.load(sources[i] + pixel * x_step), own[i]);
      });
    }
    unrolled<count>([&](auto i)
                        WEFT_INLINE_LAMBDA { chunk.store(chunk.load(sums + rows[i].b) + own[i], sums + rows[i].b); });
  });
}

}  // namespace

// `x` is the image, and `dy` the line.
void add_line(const DepthwiseLines& lines, std::span<const Stretch> rows, const float* x, const float* dy,
              float* sums) {
  // So few pixels of all the channels stay in the first-level cache, from one place to the next.
  const int64_t run = std::max<int64_t>(1024 / lines.channels, 8);
  for (int64_t start = 0; start < lines.length; start += run) {
    for (int64_t place = 0; place < lines.window; ++place) {
      const Range seeing = lines.pixels_of(place);
      const int64_t first = std::max(start, seeing.begin);
      const int64_t pixels = std::min(start + run, seeing.end) - first;
      const auto add = [&]<size_t count>(size_t row) WEFT_INLINE_LAMBDA {
        add_place<count>(lines, &rows[row], x + (lines.source_of(first) + place * lines.dilation) * lines.channels,
                         dy + first * lines.channels, pixels, sums + place * lines.channels);
      };
      for (size_t row = 0; pixels > 0 && row < rows.size(); row += 4) {
        switch (rows.size() - row) {
          case 1: add.template operator()<1>(row); break;
          case 2: add.template operator()<2>(row); break;
          case 3: add.template operator()<3>(row); break;
          default: add.template operator()<4>(row);
        }
      }
    }
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(add_line);

std::unique_ptr<Kernel> make_depthwise_weight_gradient(const Signature& signature, int threads) {
  const Shape& dy = signature.inputs[1].shape;
  const DepthwiseLines lines(signature.node.attributes, signature.inputs[0].shape, dy);
  const int64_t count = element_count(signature.outputs[0].shape);
  const int64_t places = count / lines.channels;
  const int parts = parts_for(static_cast<double>(element_count(dy) * places) / 2, threads);
  const size_t part_bytes = cache_aligned(static_cast<size_t>(count) * sizeof(float));
  const int64_t image_lines = std::ssize(lines.rows);
  const auto run = [=, all_lines = dy[0] * image_lines](const Arguments& arguments) {
    const auto sums_of = [&](int part) {
      return reinterpret_cast<float*>(arguments.scratch + static_cast<size_t>(part) * part_bytes);
    };
    in_parallel(parts, [&](int part) {
      std::fill_n(sums_of(part), count, 0.F);
      const Range own = share_of(all_lines, part, parts);
      for (int64_t line = own.begin; line < own.end; ++line) {
        const float* x = arguments.input<float>(0) + line / image_lines * lines.x_elements;
        const float* slopes = arguments.input<float>(1) + line * lines.length * lines.channels;
        HWY_DYNAMIC_DISPATCH(add_line)(lines, lines.rows[line % image_lines], x, slopes, sums_of(part));
      }
    });
    for (int part = 1; part < parts; ++part) {
      std::transform(sums_of(0), sums_of(0) + count, sums_of(part), sums_of(0), std::plus());
    }
    transpose_words(arguments.output<float>(), places, sums_of(0), lines.channels, lines.channels, places);
  };
  return kernel_from("depthwise convolution weight gradient", run, static_cast<size_t>(parts) * part_bytes);
}

}  // namespace weft::cpu
#endif
