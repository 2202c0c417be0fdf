// Matmul on block products. It takes any strides and any size with no set-up, so a new token count costs nothing.

#include <algorithm>

#include "weft/kernels/cpu/instruction_set.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/streamed_product.h"

namespace weft::cpu {
namespace {

// A strip of A of this depth stays in the first-level cache while a block of B streams from the second.
constexpr int64_t max_block_depth = 1024;
// Of a transposed A, which is packed: its steps lie far apart, and may all fall in one cache set.
constexpr int64_t max_packed_rows = 86 * wide_strip_rows;

// Successive products with a packed B go through it in opposite directions, so that each starts on what the one before
// left in the cache. It is the steps of a recurrence that gain.
constinit thread_local bool goes_backward = false;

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

template <class T, class Factor>
class ProductKernel final : public Kernel {
 public:
  ProductKernel(const Signature& signature, int threads)
      : a_(signature.inputs[0]),
        b_(signature.inputs[1]),
        batch_(signature.outputs[0].shape.begin(), signature.outputs[0].shape.begin() + std::ssize(a_.shape) - 2),
        rows_(a_.shape[batch_.size()]),
        depth_(ceil_div(a_.shape.back(), per_step)),
        columns_(signature.outputs[0].shape.back()),
        is_packed_(signature.node.attributes.integer("packed") != 0),
        fetches_(is_packed_ && gains_from_fetching(signature)),
        epilogue_(signature.node) {
    block_depth_ = std::max<int64_t>(1, ceil_div(depth_, std::max<int64_t>(1, ceil_div(depth_, max_block_depth))));
    // A packed block leaves room for the next, which may be fetched meanwhile.
    const auto block_elements = static_cast<int64_t>(level2_cache_bytes() / (is_packed_ ? 4 : 2) / sizeof(T));
    block_panels_ = std::clamp<int64_t>(block_elements / block_depth_ / width_, 1, panels());
    split(threads);
    if (reads_a_in_place()) return;
    for (int64_t row = 0; row < std::min(ceil_div(rows_, grid_.row_shares), max_packed_rows); ++row) {
      const int64_t within = row % wide_strip_rows;
      strip_rows_.push_back((row - within) * block_depth_ + within);
      last_strip_rows_.push_back((row - within) * (depth_ % block_depth_) + within);
    }
  }

  std::string name() const override {
    return product_name<Factor>(is_packed_ ? "prepacked matmul" : "matmul", epilogue_.names());
  }
  size_t scratch_bytes() const override { return static_cast<size_t>(parts_) * part_bytes(); }

  void run(const Arguments& arguments) override {
    const int64_t shares = grid_.parts();
    in_parallel(parts_, [&](int part) {
      T* scratch = reinterpret_cast<T*>(arguments.scratch + static_cast<size_t>(part) * part_bytes());
      const Range jobs = share_of(matrices_ * shares, part, parts_);
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        const Range rows = share_of(rows_, job % shares / grid_.column_shares, grid_.row_shares);
        const int64_t most = strip_rows_.empty() ? rows.size() : std::ssize(strip_rows_);
        for (int64_t first = rows.begin; first < rows.end; first += most) {
          multiply(arguments, job / shares, {first, std::min(first + most, rows.end)},
                   share_of(panels(), job % grid_.column_shares, grid_.column_shares), scratch);
        }
      }
    });
  }

 private:
  static constexpr int64_t per_step = ProductRoutines<T, Factor>::factors_per_step;

  // A row or two wait for memory either way, and asking twice slows them. A loop's earlier step has left B near.
  bool gains_from_fetching(const Signature& signature) const {
    const bool is_near = signature.node.attributes.has(in_loop_key) &&
                         static_cast<size_t>(element_count(b_.shape)) * sizeof(T) <= 4 * level2_cache_bytes();
    return rows_ > 2 && !is_near;
  }

  bool reads_a_in_place() const {
    if (per_step == 1) return a_.strides.back() == 1 || columns_ <= width_;
    return a_.strides.back() == 1 && a_.shape.back() % per_step == 0 && a_.strides[batch_.size()] % per_step == 0;
  }

  int64_t panels() const { return ceil_div(columns_, width_); }
  int64_t packed_elements() const { return is_packed_ ? 0 : block_panels_ * width_ * block_depth_; }
  size_t part_bytes() const {
    return cache_aligned(
        static_cast<size_t>(packed_elements() + (std::ssize(strip_rows_) + wide_strip_rows) * block_depth_) *
        sizeof(T));
  }

  void split(int threads) {
    const double fetched_rows = static_cast<double>(std::max<int64_t>(rows_, 8));
    parts_ = parts_for(
        static_cast<double>(matrices_ * panels() * width_) * static_cast<double>(depth_ + 8) * fetched_rows / 4,
        threads);
    const int64_t shares = ceil_div(parts_, matrices_);
    GridWork work = {.bands = rows_, .panels = panels(), .panel_width = width_};
    // With enough rows a packed B arrives while they are multiplied.
    if (is_packed_ && ceil_div(rows_, shares) >= 8 * wide_strip_rows) work.fetch_rows = 0;
    grid_ = quickest_grid(work, shares);
  }

  void multiply(const Arguments& arguments, int64_t matrix, Range rows, Range own_panels, T* scratch) const {
    const Matrix<Factor> a =
        matrix_in(a_, arguments.input<Factor>(0) + batch_offset(a_, batch_, matrix)).at(rows.begin, 0);
    const ptrdiff_t b_offset = batch_offset(b_, batch_, matrix);
    const int64_t blocks = ceil_div(own_panels.size(), block_panels_);
    const bool is_backward = is_packed_ && (goes_backward = !goes_backward);
    const auto panels_at = [&](int64_t done) {
      const Range panels = share_of(own_panels.size(), is_backward ? blocks - 1 - done : done, blocks);
      return Range{own_panels.begin + panels.begin, own_panels.begin + panels.end};
    };
    const auto packed_at = [&](int64_t step, int64_t done) {
      return step < depth_ ? arguments.input<T>(1) + b_offset + (panels_at(done).begin * depth_ + step) * width_
                           : nullptr;
    };
    for (int64_t step = 0; step == 0 || step < depth_; step += block_depth_) {
      BlockProduct<T> block{
          .rows = rows.size(),
          .depth = std::min(block_depth_, depth_ - step),
          .a = {reinterpret_cast<const T*>(a.at(0, step * per_step).data), a.row / per_step, a.column},
          .b_step = width_,
          .c_row = columns_,
          .accumulates = step != 0,
          .is_cold = true};
      const int64_t factors = std::min(block.depth * per_step, a_.shape.back() - step * per_step);
      if (!strip_rows_.empty()) pack_strips(block, a.at(0, step * per_step), factors, scratch + packed_elements());
      for (int64_t done = 0; done < blocks; ++done) {
        const Range panels = panels_at(done);
        const int64_t column = panels.begin * width_;
        const ptrdiff_t corner = (matrix * rows_ + rows.begin) * columns_ + column;
        block.columns = std::min(panels.size() * width_, columns_ - column);
        block.b = is_packed_ ? packed_at(step, done) : scratch;
        if (fetches_) block.next_b = done + 1 < blocks ? packed_at(step, done + 1) : packed_at(step + block_depth_, 0);
        block.b_panel = (is_packed_ ? depth_ : block.depth) * width_;
        block.c = arguments.output<T>() + corner;
        if (!is_packed_) {
          const Matrix<Factor> b = matrix_in(b_, arguments.input<Factor>(1) + b_offset);
          routines_.pack(scratch, b.at(step * per_step, column), factors, block.columns);
        }
        if (step + block.depth == depth_) block.epilogue = epilogue_.in<T>(arguments).at(corner, column);
        routines_.multiply(block);
      }
    }
  }

  void pack_strips(BlockProduct<T>& block, Matrix<Factor> a, int64_t factors, T* strips) const {
    routines_.pack_strips(strips, a.transposed(), factors, block.rows);
    block.a = {strips, 0, wide_strip_rows};
    block.a_rows = (block.depth == block_depth_ ? strip_rows_ : last_strip_rows_).data();
  }

  const ProductRoutines<T, Factor>& routines_ = product_routines<T, Factor>();
  int64_t width_ = routines_.panel_width;
  Layout a_;
  Layout b_;
  Shape batch_;
  int64_t matrices_ = element_count(batch_);
  int64_t rows_;
  int64_t depth_;  // In steps.
  int64_t columns_;
  bool is_packed_;
  bool fetches_;
  EpilogueInputs epilogue_;
  // Where each row of a packed A starts, in a whole block of steps and in the last. Empty if A is not packed.
  std::vector<ptrdiff_t> strip_rows_;
  std::vector<ptrdiff_t> last_strip_rows_;
  int64_t block_depth_ = 1;
  int64_t block_panels_ = 1;
  Grid grid_;
  int parts_ = 1;
};

template <class T, class Factor = T>
std::unique_ptr<Kernel> make_pack(const Signature& signature, int threads) {
  const Layout& b = signature.inputs[0];
  const Shape batch(b.shape.begin(), b.shape.end() - 2);
  const int64_t depth = b.shape[batch.size()];
  const int64_t panels = signature.outputs[0].shape[batch.size()];
  const int64_t steps = signature.outputs[0].shape[batch.size() + 1];
  const int parts = parts_for(static_cast<double>(element_count(b.shape)), threads);
  return kernel_from("pack matrix", [=, &routines = product_routines<T, Factor>()](const Arguments& arguments) {
    const int64_t width = routines.panel_width;
    for_shares(element_count(batch) * panels, parts, [&](Range share) {
      for (int64_t panel = share.begin; panel < share.end; ++panel) {
        const Matrix<Factor> matrix = matrix_in(b, arguments.input<Factor>(0) + batch_offset(b, batch, panel / panels));
        const int64_t column = panel % panels * width;
        routines.pack(arguments.output<T>() + panel * steps * width, matrix.at(0, column), depth,
                      std::min(width, b.shape.back() - column));
      }
    });
  });
}

const bool registered = add_kernels({
    {.op = "cpu.product",
     .make = [](const Signature& signature, int threads) -> std::unique_ptr<Kernel> {
       if (signature.inputs[0].dtype == i16)
         return std::make_unique<ProductKernel<int32_t, int16_t>>(signature, threads);
       return by_factor_type<ProductKernel>(signature, threads);
     },
     .reads_strided = [](size_t input) { return input < 2; }},
    {.op = "cpu.pack_matrix",
     .make =
         [](const Signature& signature, int threads) {
           if (signature.inputs[0].dtype == bf16) return make_pack<float, BFloat16>(signature, threads);
           if (signature.inputs[0].dtype == i16) return make_pack<int32_t, int16_t>(signature, threads);
           return gives_float32(signature.node) ? make_pack<float>(signature, threads)
                                                : make_pack<double>(signature, threads);
         },
     .reads_strided = [](size_t) { return true; }},
});

}  // namespace

int64_t panel_width_of(DType factor) {
  return factor == f64 ? product_routines<double>().panel_width : product_routines<float>().panel_width;
}

Variable packed_matrix(const Variable& b) {
  const int64_t width = panel_width_of(b.dtype());
  const Dim steps = size_of(b.dtype()) == 2 ? (b.dim(-2) + 1) / 2 : b.dim(-2);
  Dims dims(b.dims().begin(), b.dims().end() - 2);
  dims.insert(dims.end(), {(b.dim(-1) + width - 1) / width, steps, width});
  return apply(pack_matrix, {b}, {{"dims", dims}});
}

Variable lower_matmul(const Node& node, const Variables& inputs, bool prepacks) {
  Dims work = node.types[0].dims;
  work.push_back(inputs[0].dim(-1));
  return apply(product, {inputs[0], prepacks ? packed_matrix(inputs[1]) : inputs[1]},
               {{"dims", node.types[0].dims}, {"packed", int64_t{prepacks}}, {"multiply_adds", work}});
}

}  // namespace weft::cpu
