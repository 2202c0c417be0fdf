// The weight gradient of a float32 convolution whose weight outgrows the cache, as one matmul over all the pixels of
// the batch: A is dy transposed, and B is gathered from x, a panel of channels at one place of the window at a time.
// Threads share out the result, so none has sums of its own.

#include <algorithm>
#include <cstring>

#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/convolution.h"
#include "weft/kernels/cpu/padded_image.h"
#include "weft/kernels/cpu/streamed_product.h"
#include "weft/kernels/cpu/transposing.h"

namespace weft::cpu {
namespace {

constexpr int64_t max_block_pixels = 256;
constexpr ptrdiff_t outside = -1;

// Along one axis, for each place of the window and each position of y: the offset in x, or `outside`.
using AxisSources = std::vector<Offsets>;

AxisSources sources_along(const Window& window, size_t axis, const Layout& x, int64_t outputs) {
  AxisSources sources;
  for (int64_t place = 0; place < window.sizes[axis]; ++place) {
    const int64_t first = place * window.dilations[axis] - window.pads_before[axis];
    for (ptrdiff_t& at : sources.emplace_back(progression(first, window.strides[axis], outputs))) {
      at = at >= 0 && at < x.shape[1 + axis] ? at * x.strides[1 + axis] : outside;
    }
  }
  return sources;
}

// The sums are [out, places, channels in whole panels].
class GatheredWeightGradient final : public Kernel {
 public:
  GatheredWeightGradient(const Signature& signature, int threads)
      : x_(signature.inputs[0]),
        dy_(signature.inputs[1].shape),
        places_(element_count(signature.outputs[0].shape) / dy_.back() / x_.shape.back()),
        grid_(quickest_grid(
            {dy_.back(), 1, places_ * panels_, width_},
            parts_for(static_cast<double>(element_count(dy_)) * static_cast<double>(sums_row()) / 4, threads))) {
    const Window window = Window::from(signature.node.attributes);
    for (size_t axis = 0; axis < window.sizes.size(); ++axis)
      axes_.push_back(sources_along(window, axis, x_, dy_[1 + axis]));
    for (int64_t row = 0; row < ceil_div(dy_.back(), grid_.row_shares); ++row) {
      strip_rows_.push_back((row - row % wide_strip_rows) * block_pixels_ + row % wide_strip_rows);
    }
  }

  std::string name() const override { return "gathered convolution weight gradient"; }
  size_t scratch_bytes() const override {
    return static_cast<size_t>(grid_.parts() * part_elements() + dy_.back() * sums_row()) * sizeof(float);
  }

  void run(const Arguments& arguments) override {
    auto* const scratch = reinterpret_cast<float*>(arguments.scratch);
    float* const sums = scratch + grid_.parts() * part_elements();
    in_parallel(grid_.parts(), [&](int part) {
      for (int64_t first = 0; first < pixels_; first += block_pixels_) {
        add_pixels(arguments, first, part, scratch + part * part_elements(), sums);
      }
    });
    const int64_t channels = x_.shape.back();
    for_shares(dy_.back(), grid_.parts(), [&](Range own) {
      for (int64_t row = own.begin; row < own.end; ++row) {
        transpose_words(arguments.output<float>() + row * channels * places_, places_, sums + row * sums_row(),
                        panels_ * width_, channels, places_);
      }
    });
  }

 private:
  int64_t sums_row() const { return places_ * panels_ * width_; }
  int64_t panel_elements() const { return block_panels_ * width_ * block_pixels_; }
  int64_t part_elements() const {
    return ceil_div(panel_elements() + (std::ssize(strip_rows_) + wide_strip_rows) * block_pixels_, width_) * width_;
  }

  void add_pixels(const Arguments& arguments, int64_t first_pixel, int part, float* scratch, float* sums) const {
    const Range rows = share_of(dy_.back(), grid_.row_share(part), grid_.row_shares);
    const Range panels = share_of(places_ * panels_, grid_.column_share(part), grid_.column_shares);
    const Range pixels = {first_pixel, std::min(first_pixel + block_pixels_, pixels_)};
    float* const strips = scratch + panel_elements();
    // Strips have the same length in every block.
    const Matrix<float> dy = Matrix<float>{arguments.input<float>(1), dy_.back()}.at(pixels.begin, rows.begin);
    const int64_t together = pixels.size() == block_pixels_ ? rows.size() : wide_strip_rows;
    for (int64_t row = 0; row < rows.size(); row += together) {
      routines_.pack_strips(strips + strip_rows_[row], dy.at(0, row), pixels.size(),
                            std::min(together, rows.size() - row));
    }
    for (int64_t first = panels.begin; first < panels.end; first += block_panels_) {
      const Range block = {first, std::min(first + block_panels_, panels.end)};
      for (int64_t place = first / panels_; place * panels_ < block.end; ++place) {
        const int64_t begin = std::max(first, place * panels_);
        const Range own = {begin - place * panels_, std::min(block.end - place * panels_, panels_)};
        gather(scratch + (begin - first) * width_ * block_pixels_, arguments.input<float>(0), pixels, place, own);
      }
      routines_.multiply({.rows = rows.size(),
                          .columns = block.size() * width_,
                          .depth = pixels.size(),
                          .a = {strips, 0, wide_strip_rows},
                          .a_rows = strip_rows_.data(),
                          .b = scratch,
                          .b_step = width_,
                          .b_panel = width_ * block_pixels_,
                          .c = sums + rows.begin * sums_row() + first * width_,
                          .c_row = sums_row(),
                          .accumulates = first_pixel != 0});
    }
  }

  // Where a pixel of y reads x at a place.
  ptrdiff_t source_of(int64_t pixel, int64_t place) const {
    ptrdiff_t offset = 0;
    for (size_t axis = axes_.size(); axis-- > 0;) {
      const int64_t size = std::ssize(axes_[axis]);
      const ptrdiff_t along = axes_[axis][place % size][pixel % dy_[1 + axis]];
      if (along == outside) return outside;
      offset += along;
      place /= size;
      pixel /= dy_[1 + axis];
    }
    return offset + pixel * x_.strides[0];
  }

  void gather(float* target, const float* x, Range pixels, int64_t place, Range panels) const {
    constexpr int64_t run = 8;  // Every panel is a multiple of it, and a copy of fixed size needs no call.
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, target += width_) {
      const ptrdiff_t source = source_of(pixel, place);
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        float* const row = target + (panel - panels.begin) * width_ * block_pixels_;
        const int64_t count = source == outside ? 0 : std::min(width_, x_.shape.back() - panel * width_);
        int64_t at = 0;
        for (; at + run <= count; at += run)
          std::memcpy(row + at, x + source + panel * width_ + at, run * sizeof(float));
        for (; at < width_; ++at) row[at] = at < count ? x[source + panel * width_ + at] : 0;
      }
    }
  }

  const ProductRoutines<float>& routines_ = product_routines<float>();
  int64_t width_ = routines_.panel_width;
  Layout x_;
  Shape dy_;
  int64_t pixels_ = element_count(dy_) / dy_.back();
  int64_t block_pixels_ = ceil_div(pixels_, ceil_div(pixels_, max_block_pixels));
  int64_t block_panels_ = static_cast<int64_t>(level2_cache_bytes() / 4 / sizeof(float)) / max_block_pixels / width_;
  int64_t panels_ = ceil_div(x_.shape.back(), width_);  // Of one place.
  int64_t places_;
  Grid grid_;
  std::vector<AxisSources> axes_;
  Offsets strip_rows_;  // Where each row of the packed A starts.
};

}  // namespace

std::unique_ptr<Kernel> make_gathered_weight_gradient(const Signature& signature, int threads) {
  return std::make_unique<GatheredWeightGradient>(signature, threads);
}

}  // namespace weft::cpu
