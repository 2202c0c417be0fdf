// A convolution's weight gradient as block products: a row of A is one channel at one place in the window, the shared
// axis runs over an image's pixels, and B is the output's gradient. Each thread sums its own images. In bfloat16 two
// images are interleaved, and then count as one.

#include <algorithm>

#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/block_product.h"
#include "weft/kernels/cpu/convolution.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/padded_image.h"
#include "weft/kernels/cpu/pair_packing.h"
#include "weft/kernels/cpu/parallel.h"

namespace weft::cpu {
namespace {

// Of dy, for one product. It is read again for every strip of rows.
constexpr int64_t max_block_bytes = 64 * 1024;
// That are summed one after another, which bounds the rounding error.
constexpr int64_t max_block_pixels = 1024;

PaddedImage image_for(const Window& window, const Layout& x, Shape dy, int64_t line_length) {
  dy[dy.size() - 2] = line_length;
  Shape lowest;
  Shape highest;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    lowest.push_back(-window.pads_before[axis]);
    highest.push_back(lowest[axis] + (dy[1 + axis] - 1) * window.strides[axis] +
                      (window.sizes[axis] - 1) * window.dilations[axis]);
  }
  return {x.shape, lowest, highest, size_of(arithmetic_type(x.dtype))};
}

// A row of dy that fills one vector leaves the product waiting for its loads. Then the window's last axis moves from
// the rows of the product to its columns: each pixel of x meets that many adjacent pixels of dy. It gives their count.
int64_t span_for(const Signature& signature, const Window& window) {
  if (signature.inputs[0].dtype != bf16 || window.strides.back() != 1 || window.dilations.back() != 1) return 1;
  const ProductRoutines<float>& routines = product_routines<float>();
  const bool is_narrow = signature.inputs[1].shape.back() == routines.lanes;
  return is_narrow && window.sizes.back() * routines.lanes <= routines.panel_width ? window.sizes.back() : 1;
}

Window without_last_axis(Window window) {
  window.sizes.back() = 1;
  window.pads_before.back() = 0;
  return window;
}

template <class T, class Factor>
class DirectWeightGradient final : public Kernel {
 public:
  DirectWeightGradient(const Signature& signature, int threads)
      : DirectWeightGradient(signature, threads, Window::from(signature.node.attributes)) {}

  DirectWeightGradient(const Signature& signature, int threads, const Window& whole)
      : span_(span_for(signature, whole)),
        window_(span_ == 1 ? whole : without_last_axis(whole)),
        dy_(signature.inputs[1].shape),
        x_elements_(element_count(Shape(signature.inputs[0].shape.begin() + 1, signature.inputs[0].shape.end()))),
        groups_(signature.node.attributes.integer("groups")),
        channels_(signature.outputs[0].shape[1]),
        line_length_(signature.inputs[span_ == 1 ? 1 : 0].shape[dy_.size() - 2]),
        first_dy_(span_ == 1 ? 0 : whole.pads_before.back() - (span_ - 1)),
        image_(image_for(window_, signature.inputs[0], dy_, line_length_)),
        slopes_(padded_slopes()) {
    std::vector<Offsets> places;
    std::vector<Offsets> lines;
    for (size_t axis = 0; axis < window_.sizes.size(); ++axis) {
      places.push_back(progression(-window_.pads_before[axis], window_.dilations[axis], window_.sizes[axis]));
      if (axis + 1 < window_.sizes.size()) lines.push_back(progression(0, window_.strides[axis], dy_[1 + axis]));
    }
    rows_ = grid_offsets({grid_offsets(places, image_.strides()), progression(0, 1, channels_)}, {1, 1});
    const ptrdiff_t dy_line = lines.empty() ? 0 : slopes_.strides()[lines.size() - 1];
    for (const ptrdiff_t line : grid_offsets(lines, image_.strides())) {
      lines_.push_back({line, std::ssize(lines_) * (packs_ ? line_length_ * routines_.panel_width : dy_line)});
    }
    const auto pixel_bytes = std::max<int64_t>(1, columns_ * static_cast<int64_t>(sizeof(T)));
    const int64_t block_pixels = std::clamp<int64_t>(max_block_bytes / pixel_bytes, 128, max_block_pixels);
    cuts_ = std::max<int64_t>(1, ceil_div(line_length_, block_pixels));
    blocks_ = std::min(std::ssize(lines_), ceil_div(std::ssize(lines_) * line_length_, block_pixels)) * cuts_;
    const double work = static_cast<double>(element_count(dy_)) * static_cast<double>(std::ssize(rows_) * span_) / 4;
    parts_ = static_cast<int>(std::clamp<int64_t>(jobs(), 1, parts_for(work, threads)));
  }

  std::string name() const override { return product_name<Factor>("direct convolution weight gradient"); }
  size_t scratch_bytes() const override { return static_cast<size_t>(parts_) * part_bytes(); }

  void run(const Arguments& arguments) override {
    in_parallel(parts_, [&](int part) { add_images(arguments, part); });
    const int64_t places = element_count(window_.sizes) * span_;
    const int64_t outputs = dy_.back();
    for_shares(outputs, parts_, [&](Range share) {
      for (int64_t row = 0; row < std::ssize(rows_) * span_; ++row) {
        const int64_t place = row / span_ / channels_ * span_ + span_ - 1 - row % span_;
        T* target = arguments.output<T>() + row / span_ % channels_ * places + place;
        for (int64_t output = share.begin; output < share.end; ++output) {
          T sum = 0;
          for (int part = 0; part < parts_; ++part) sum += sums_of(arguments, part)[row * outputs + output];
          target[output * channels_ * places] = sum;
        }
      }
    });
  }

 private:
  static constexpr int64_t per_step = ProductRoutines<T, Factor>::factors_per_step;

  int64_t jobs() const { return ceil_div(dy_[0], per_step) * blocks_; }
  size_t paired_bytes(int64_t elements) const {
    return per_step == 1 ? 0 : cache_aligned(static_cast<size_t>(elements) * sizeof(T));
  }
  int64_t pixels() const { return std::ssize(lines_) * dy_[dy_.size() - 2]; }
  int64_t sums_row() const { return span_ * dy_.back(); }
  size_t sums_bytes() const { return cache_aligned(rows_.size() * static_cast<size_t>(sums_row()) * sizeof(T)); }
  size_t part_bytes() const {
    const int64_t packed =
        packs_ ? ceil_div(columns_, routines_.panel_width) * routines_.panel_width * pixels() * groups_ : 0;
    return sums_bytes() + image_.scratch_bytes() + slopes_.scratch_bytes() + paired_bytes(x_elements_) +
           paired_bytes(pixels() * dy_.back()) + cache_aligned(static_cast<size_t>(packed) * sizeof(T));
  }
  T* sums_of(const Arguments& arguments, int part) const {
    return reinterpret_cast<T*>(arguments.scratch + static_cast<size_t>(part) * part_bytes());
  }

  PaddedImage padded_slopes() const {
    Shape lowest(window_.sizes.size(), 0);
    Shape highest(window_.sizes.size(), -1);
    lowest.back() = first_dy_;
    highest.back() = first_dy_ + line_length_ + span_ - 2;
    return {dy_, lowest, highest, sizeof(T)};
  }

  // Image `index` where it lies, or pair `index` in `scratch`.
  const T* image_at(const Factor* images, int64_t elements, int64_t index, std::byte* scratch) const {
    const Factor* first = images + index * per_step * elements;
    if constexpr (per_step == 1) {
      return first;
    } else {
      interleave(reinterpret_cast<T*>(scratch), first, 2 * index + 1 < dy_[0] ? first + elements : nullptr, elements);
      return reinterpret_cast<T*>(scratch);
    }
  }

  void add_images(const Arguments& arguments, int part) const {
    T* sums = sums_of(arguments, part);
    std::byte* padded = reinterpret_cast<std::byte*>(sums) + sums_bytes();
    std::byte* padded_dy = padded + image_.scratch_bytes();
    std::byte* paired_x = padded_dy + slopes_.scratch_bytes();
    std::byte* paired_dy = paired_x + paired_bytes(x_elements_);
    T* packed = reinterpret_cast<T*>(paired_dy + paired_bytes(pixels() * dy_.back()));
    std::fill_n(sums, std::ssize(rows_) * sums_row(), T{});
    image_.clear(padded);
    slopes_.clear(padded_dy);
    const int64_t width = routines_.panel_width;
    const int64_t packed_group = ceil_div(columns_, width) * width * pixels();
    const ptrdiff_t x_step = window_.strides.back() * image_.strides().back();
    const ptrdiff_t dy_step = packs_ ? width : dy_.back();
    const Range own = share_of(jobs(), part, parts_);
    const T* image = nullptr;
    const T* slopes = nullptr;
    for (int64_t job = own.begin; job < own.end; ++job) {
      const bool is_new_image = job == own.begin || job % blocks_ == 0;
      if (is_new_image) {
        image = image_.load(image_at(arguments.input<Factor>(0), x_elements_, job / blocks_, paired_x), 0, padded);
        slopes = image_at(arguments.input<Factor>(1), pixels() * dy_.back(), job / blocks_, paired_dy);
        slopes = slopes_.load(slopes, 0, padded_dy) + first_dy_ * dy_.back();
      }
      const Range lines = share_of(std::ssize(lines_), job % blocks_ / cuts_, blocks_ / cuts_);
      const Range cut = share_of(line_length_, job % cuts_, cuts_);
      for (int64_t group = 0; group < groups_; ++group) {
        const T* dy = slopes + group * columns_;
        if (packs_ && is_new_image)
          product_routines<T>().pack(packed + group * packed_group, {dy, dy_.back()}, pixels(), columns_);
        routines_.multiply({.rows = std::ssize(rows_),
                            .columns = span_ * columns_,
                            .depth = cut.size(),
                            .stretches = std::span(lines_).subspan(lines.begin, lines.size()),
                            .a = {image + group * channels_ + cut.begin * x_step, 0, x_step},
                            .a_rows = rows_.data(),
                            .b = (packs_ ? packed + group * packed_group : dy) + cut.begin * dy_step,
                            .b_step = dy_step,
                            .b_panel = packs_ ? pixels() * width : width,
                            .c = sums + group * columns_,
                            .c_row = sums_row(),
                            .accumulates = true});
      }
    }
  }

  const ProductRoutines<T, Factor>& routines_ = product_routines<T, Factor>();
  int64_t span_;
  Window window_;  // What the rows cover.
  Shape dy_;
  int64_t x_elements_;  // Of one image.
  int64_t groups_;
  int64_t channels_;  // That a group reads.
  int64_t columns_ = dy_.back() / groups_;
  int64_t line_length_;
  int64_t first_dy_;  // Along a line, the first position that is read.
  // dy serves as it is if its rows are short, and whole vectors.
  bool packs_ = columns_ % routines_.lanes != 0 || columns_ > 2 * routines_.panel_width;
  PaddedImage image_;
  PaddedImage slopes_;
  Offsets rows_;
  std::vector<Stretch> lines_;
  int64_t cuts_ = 1;    // Of each line.
  int64_t blocks_ = 1;  // Of each image: some lines, or a cut of one.
  int parts_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> make_direct_weight_gradient(const Signature& signature, int threads) {
  return by_float_factor_type<DirectWeightGradient>(signature, threads);
}

Variable lower_paired_weight_gradient(const Node& node, const Variables& inputs) {
  const Dims& weight = node.types[0].dims;
  Dims work = inputs[1].dims();
  work.insert(work.end(), weight.begin() + 1, weight.end());
  return apply(paired_weight_gradient, inputs, Attributes(node.attributes).set("multiply_adds", work));
}

}  // namespace weft::cpu
