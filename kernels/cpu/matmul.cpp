// Matmul on block products. It takes any strides and any size with no set-up, so a new token count costs nothing.

#include <algorithm>
#include <limits>

#include "weft/kernels/cpu/instruction_set.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/parallel.h"

namespace weft::cpu {
namespace {

// A strip of A of this depth stays in the first-level cache while a block of B streams from the second.
constexpr int64_t max_block_depth = 512;

template <class T>
Matrix<T> matrix_in(const Layout& layout, const T* data) {
  return {data, layout.strides[layout.strides.size() - 2], layout.strides.back()};
}

// Of matrix `index` among `batch`, to which the leading axes of `layout` broadcast.
ptrdiff_t batch_offset(const Layout& layout, const Shape& batch, int64_t index) {
  ptrdiff_t offset = 0;
  for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
    if (layout.shape[axis] != 1) offset += index % batch[axis] * layout.strides[axis];
  }
  return offset;
}

template <class T>
class ProductKernel final : public Kernel {
 public:
  ProductKernel(const Signature& signature, int threads)
      : a_(signature.inputs[0]),
        b_(signature.inputs[1]),
        batch_(signature.outputs[0].shape.begin(), signature.outputs[0].shape.end() - 2),
        rows_(a_.shape[batch_.size()]),
        depth_(a_.shape.back()),
        columns_(signature.outputs[0].shape.back()),
        is_packed_(signature.node.attributes.integer("packed") != 0),
        epilogue_(signature.node) {
    block_depth_ = std::max<int64_t>(1, ceil_div(depth_, std::max<int64_t>(1, ceil_div(depth_, max_block_depth))));
    const auto block_elements = static_cast<int64_t>(level2_cache_bytes() / 2 / sizeof(T));
    block_panels_ = std::clamp<int64_t>(block_elements / block_depth_ / width_, 1, panels());
    split(threads);
  }

  std::string name() const override { return (is_packed_ ? "prepacked matmul" : "matmul") + epilogue_.names(); }
  size_t scratch_bytes() const override { return static_cast<size_t>(parts_) * part_bytes(); }

  void run(const Arguments& arguments) override {
    const int64_t shares = row_shares_ * column_shares_;
    in_parallel(parts_, [&](int part) {
      T* scratch = reinterpret_cast<T*>(arguments.scratch + static_cast<size_t>(part) * part_bytes());
      const Range jobs = share_of(matrices_ * shares, part, parts_);
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        multiply(arguments, job / shares, share_of(rows_, job % shares / column_shares_, row_shares_),
                 share_of(panels(), job % column_shares_, column_shares_), scratch);
      }
    });
  }

 private:
  int64_t panels() const { return ceil_div(columns_, width_); }
  int64_t packed_elements() const { return is_packed_ ? 0 : block_panels_ * width_ * block_depth_; }
  size_t part_bytes() const {
    return cache_aligned(static_cast<size_t>(packed_elements() + strip_elements(block_depth_)) * sizeof(T));
  }

  // Picks the grid of rows and columns whose largest share is quickest, counting what each must fetch and pack.
  void split(int threads) {
    const double fetched_rows = static_cast<double>(std::max<int64_t>(rows_, 8));
    parts_ = parts_for(
        static_cast<double>(matrices_ * panels() * width_) * static_cast<double>(depth_ + 8) * fetched_rows / 4,
        threads);
    const int64_t shares = ceil_div(parts_, matrices_);
    int64_t best = std::numeric_limits<int64_t>::max();
    for (int64_t across = 1; across <= std::min(shares, panels()); ++across) {
      const int64_t cost = (ceil_div(rows_, shares / across) + 16) * (ceil_div(panels(), across) * width_ + 8);
      if (cost >= best) continue;
      best = cost;
      column_shares_ = across;
      row_shares_ = shares / across;
    }
  }

  void multiply(const Arguments& arguments, int64_t matrix, Range rows, Range own_panels, T* scratch) const {
    const Matrix<T> a = matrix_in(a_, arguments.input<T>(0) + batch_offset(a_, batch_, matrix)).at(rows.begin, 0);
    const Matrix<T> b = matrix_in(b_, arguments.input<T>(1) + batch_offset(b_, batch_, matrix));
    for (int64_t panel = own_panels.begin; panel < own_panels.end; panel += block_panels_) {
      const int64_t column = panel * width_;
      const ptrdiff_t corner = (matrix * rows_ + rows.begin) * columns_ + column;
      BlockProduct<T> block{
          .rows = rows.size(),
          .columns = std::min(std::min(panel + block_panels_, own_panels.end) * width_, columns_) - column,
          .b_step = width_,
          .c = arguments.output<T>() + corner,
          .c_row = columns_};
      if (a.column != 1 && block.columns > width_) block.strip = scratch + packed_elements();
      for (int64_t step = 0; step == 0 || step < depth_; step += block_depth_) {
        block.depth = std::min(block_depth_, depth_ - step);
        block.a = a.at(0, step);
        block.b = is_packed_ ? b.data + column * depth_ + step * width_ : scratch;
        block.b_panel = (is_packed_ ? depth_ : block.depth) * width_;
        if (!is_packed_) routines_.pack(scratch, b.at(step, column), block.depth, block.columns);
        block.accumulates = step != 0;
        if (step + block.depth == depth_) block.epilogue = epilogue_.in<T>(arguments).at(corner, column);
        routines_.multiply(block);
      }
    }
  }

  const ProductRoutines<T>& routines_ = product_routines<T>();
  int64_t width_ = routines_.panel_width;
  Layout a_;
  Layout b_;
  Shape batch_;
  int64_t matrices_ = element_count(batch_);
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  bool is_packed_;
  EpilogueInputs epilogue_;
  int64_t block_depth_ = 1;
  int64_t block_panels_ = 1;
  int64_t row_shares_ = 1;
  int64_t column_shares_ = 1;
  int parts_ = 1;
};

template <class T>
std::unique_ptr<Kernel> make_pack(const Signature& signature, int threads) {
  const Layout& b = signature.inputs[0];
  const Shape batch(b.shape.begin(), b.shape.end() - 2);
  const int64_t depth = b.shape[batch.size()];
  const int64_t panels = signature.outputs[0].shape[batch.size()];
  const int parts = parts_for(static_cast<double>(element_count(b.shape)), threads);
  return kernel_from("pack matrix", [=, &routines = product_routines<T>()](const Arguments& arguments) {
    const int64_t width = routines.panel_width;
    for_shares(element_count(batch) * panels, parts, [&](Range share) {
      for (int64_t panel = share.begin; panel < share.end; ++panel) {
        const Matrix<T> matrix = matrix_in(b, arguments.input<T>(0) + batch_offset(b, batch, panel / panels));
        const int64_t column = panel % panels * width;
        routines.pack(arguments.output<T>() + panel * depth * width, matrix.at(0, column), depth,
                      std::min(width, b.shape.back() - column));
      }
    });
  });
}

const bool registered = add_kernels({
    {.op = "cpu.product",
     .make = by_float_type<ProductKernel>,
     .reads_strided = [](size_t input) { return input < 2; }},
    {.op = "cpu.pack_matrix",
     .make =
         [](const Signature& signature, int threads) {
           return gives_float32(signature.node) ? make_pack<float>(signature, threads)
                                                : make_pack<double>(signature, threads);
         },
     .reads_strided = [](size_t) { return true; }},
});

}  // namespace

Variable packed_matrix(const Variable& b) {
  const int64_t width =
      b.dtype() == f32 ? product_routines<float>().panel_width : product_routines<double>().panel_width;
  Dims dims(b.dims().begin(), b.dims().end() - 2);
  dims.insert(dims.end(), {(b.dim(-1) + width - 1) / width, b.dim(-2), width});
  return apply(pack_matrix, {b}, {{"dims", dims}});
}

Variable lower_matmul(const Node& node, const Variables& inputs, bool prepacks) {
  Dims work = node.types[0].dims;
  work.push_back(inputs[0].dim(-1));
  return apply(product, {inputs[0], prepacks ? packed_matrix(inputs[1]) : inputs[1]},
               {{"dims", node.types[0].dims}, {"packed", int64_t{prepacks}}, {"multiply_adds", work}});
}

}  // namespace weft::cpu
