// Convolution and its data gradient as block products that read the image where it lies: a row of A is a pixel, and
// each place in the window is a stretch of the shared axis.

#include <algorithm>

#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/conv_sweeps.h"
#include "weft/kernels/cpu/conv_weights.h"
#include "weft/kernels/cpu/convolution.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/streamed_product.h"

namespace weft::cpu {
namespace {

template <class T, class Factor>
class DirectConv final : public Kernel {
 public:
  DirectConv(const Signature& signature, int threads)
      : x_(in_steps(signature.inputs[0])),
        y_(signature.outputs[0].shape),
        groups_(signature.node.attributes.integer("groups")),
        depth_(element_count(Window::from(signature.node.attributes).sizes) * channels_),
        sweeps_(signature.node.attributes, x_, y_, width_, wanted_rows()),
        epilogue_(signature.node),
        grid_(quickest_grid(
            {y_[0] * sweeps_.lines, y_line_ / y_.back(), groups_ * panels_, width_},
            parts_for(static_cast<double>(element_count(y_)) * static_cast<double>(depth_) / 4, threads))) {}

  std::string name() const override { return product_name<Factor>("direct convolution", epilogue_.names()); }
  size_t scratch_bytes() const override { return static_cast<size_t>(grid_.parts()) * part_bytes(); }

  void run(const Arguments& arguments) override {
    in_parallel(grid_.parts(), [&](int part) {
      std::byte* scratch = arguments.scratch + static_cast<size_t>(part) * part_bytes();
      for (int64_t slot = 0; slot < sweeps_.images; ++slot) sweeps_.image->clear(slot_at(scratch, slot));
      const Range panels = share_of(groups_ * panels_, grid_.column_share(part), grid_.column_shares);
      for (Range lines = share_of(y_[0] * sweeps_.lines, grid_.row_share(part), grid_.row_shares); lines.size() > 0;) {
        const Piece piece = first_piece(lines);
        multiply(arguments, piece, load(arguments, piece, scratch), panels);
        lines.begin += piece.images.size() * piece.lines.size();
      }
    });
  }

 private:
  struct Piece {
    Range images;
    Range lines;
  };

  // Of a product: enough strips to repay its set-up, and more if it has to fetch the weights.
  int64_t wanted_rows() const {
    const auto weight_bytes = static_cast<size_t>(depth_ * groups_ * panels_ * width_) * sizeof(T);
    return (weight_bytes > level2_cache_bytes() / 2 ? 32 : 8) * wide_strip_rows;
  }
  size_t part_bytes() const { return static_cast<size_t>(sweeps_.images) * sweeps_.image->scratch_bytes(); }
  std::byte* slot_at(std::byte* scratch, int64_t slot) const {
    return scratch + static_cast<size_t>(slot) * sweeps_.image->scratch_bytes();
  }

  // Of lines that count through the whole batch. Pieces are even, since each reads all the weights.
  Piece first_piece(Range lines) const {
    const auto evenly = [](int64_t count, int64_t most) { return ceil_div(count, ceil_div(count, most)); };
    const int64_t image = lines.begin / sweeps_.lines;
    const int64_t first = lines.begin % sweeps_.lines;
    const int64_t count = evenly(std::min(lines.size(), sweeps_.lines - first), sweeps_.band_lines);
    const int64_t images = count == sweeps_.lines ? evenly(lines.size() / count, sweeps_.images) : 1;
    return {{image, image + images}, {first, first + count}};
  }

  const T* load(const Arguments& arguments, const Piece& piece, std::byte* scratch) const {
    const T* first = nullptr;
    for (int64_t slot = piece.images.size(); slot-- > 0;) {
      first = sweeps_.image->load_band(arguments.input<T>(0), piece.images.begin + slot,
                                       sweeps_.sources_of(piece.lines), slot_at(scratch, slot));
    }
    return first;
  }

  // `panels` count through all the groups.
  void multiply(const Arguments& arguments, const Piece& piece, const T* x, Range panels) const {
    for (const Sweep& sweep : sweeps_.sweeps) {
      const Range lines = {std::max(piece.lines.begin, sweep.lines.begin), std::min(piece.lines.end, sweep.lines.end)};
      if (lines.size() <= 0) continue;
      const ptrdiff_t skipped = (lines.begin - piece.lines.begin) * sweeps_.source_step * sweeps_.image->strides()[0];
      const ptrdiff_t start = (piece.images.begin * y_[1] + lines.begin * sweeps_.target_step) * y_line_;
      for (int64_t group = panels.begin / panels_; group * panels_ < panels.end; ++group) {
        const int64_t first = std::max<int64_t>(panels.begin - group * panels_, 0) * width_;
        const int64_t column = group * columns_ + first;
        multiply_streamed(routines_, {.rows = piece.images.size() * lines.size() * sweep.line_pixels,
                                      .columns = std::min((panels.end - group * panels_) * width_, columns_) - first,
                                      .depth = sweep.depth,
                                      .stretches = sweep.stretches,
                                      .a = {x + skipped + group * channels_},
                                      .a_rows = sweep.sources.data(),
                                      .b = arguments.input<T>(1) + (group * panels_ * width_ + first) * depth_,
                                      .b_step = width_,
                                      .b_panel = depth_ * width_,
                                      .c = arguments.output<T>() + start + column,
                                      .c_rows = sweep.targets.data(),
                                      .epilogue = epilogue_.in<T>(arguments).at(start + column, column),
                                      .is_cold = true});
      }
    }
  }

  const ProductRoutines<T, Factor>& routines_ = product_routines<T, Factor>();
  int64_t width_ = routines_.panel_width;
  Layout x_;
  Shape y_;
  int64_t y_line_ = dense_strides(y_)[1];
  int64_t groups_;
  // These four are of one group.
  int64_t channels_ = x_.shape.back() / groups_;
  int64_t columns_ = y_.back() / groups_;
  int64_t panels_ = ceil_div(columns_, width_);
  int64_t depth_;
  ConvSweeps sweeps_;
  EpilogueInputs epilogue_;
  Grid grid_;
};

const bool registered = add_kernels({{"cpu.direct_conv", make_direct_conv}});

}  // namespace

std::unique_ptr<Kernel> make_direct_conv(const Signature& signature, int threads) {
  return by_factor_type<DirectConv>(signature, threads);
}

Variable lower_direct_conv(const Node& node, const Variables& inputs) {
  return apply(direct_conv, {inputs[0], packed_conv_weight(node, inputs[1], WeightForm::direct)},
               conv_attributes(node));
}

}  // namespace weft::cpu
