// Matmul on block products. It takes any strides and any size with no set-up, so a new token count costs nothing.

#include <algorithm>
#include <utility>

#include "weft/kernels/cpu/instruction_set.h"
#include "weft/kernels/cpu/jobs.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/product_plan.h"

namespace weft::cpu {
namespace {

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
        epilogue_(signature.node),
        plan_({.matrices = element_count(batch_),
               .rows = rows_,
               .steps = depth_,
               .columns = columns_,
               .lanes = routines_.lanes,
               .panel_width = width_,
               .step_bytes = sizeof(T),
               .packs_a = packs_a(),
               .packs_b = !is_packed_},
              threads) {
    if (!packs_a()) return;
    for (int64_t row = 0; row < plan_.band_rows; ++row) {
      const int64_t within = row % wide_strip_rows;
      strip_rows_.push_back((row - within) * plan_.round_steps + within);
      last_strip_rows_.push_back((row - within) * (depth_ % plan_.round_steps) + within);
    }
  }

  std::string name() const override {
    return product_name<Factor>(is_packed_ ? "prepacked matmul" : "matmul", epilogue_.names());
  }
  size_t scratch_bytes() const override { return static_cast<size_t>(plan_.parts) * part_bytes(); }

  void run(const Arguments& arguments) override {
    const bool is_backward = is_packed_ && (goes_backward = !goes_backward);
    for (int64_t step = 0; step == 0 || step < depth_; step += plan_.round_steps) {
      share_even_jobs(plan_.parts, plan_.jobs(), plan_.spared_jobs,
                      [&](JobQueue& queue) { work(arguments, step, is_backward, queue); });
    }
  }

 private:
  using Block = ProductPlan::Block;

  static constexpr int64_t per_step = ProductRoutines<T, Factor>::factors_per_step;

  // A row or two wait for memory either way, and asking twice slows them. A loop's earlier step has left B near.
  bool gains_from_fetching(const Signature& signature) const {
    const bool is_near = signature.node.attributes.has(in_loop_key) &&
                         static_cast<size_t>(element_count(b_.shape)) * sizeof(T) <= 4 * level2_cache_bytes();
    return rows_ > 2 && !is_near;
  }

  // The steps of a transposed A lie far apart, and may all fall in one cache set.
  bool packs_a() const {
    if (per_step == 1) return a_.strides.back() != 1 && columns_ > width_;
    return a_.strides.back() != 1 || a_.shape.back() % per_step != 0 || a_.strides[batch_.size()] % per_step != 0;
  }

  int64_t packed_elements() const { return is_packed_ ? 0 : plan_.block_panels * width_ * plan_.round_steps; }
  size_t part_bytes() const {
    const int64_t strips = (std::ssize(strip_rows_) + wide_strip_rows) * plan_.round_steps;
    return cache_aligned(static_cast<size_t>(packed_elements() + strips) * sizeof(T));
  }

  // Of the round that starts at `step`. The scratch has the panels of a block, and then the strips of a band.
  void work(const Arguments& arguments, int64_t step, bool is_backward, JobQueue& queue) const {
    T* const scratch = reinterpret_cast<T*>(arguments.scratch + static_cast<size_t>(queue.part()) * part_bytes());
    const int64_t factors = std::min(plan_.round_steps * per_step, a_.shape.back() - step * per_step);
    std::pair<int64_t, Range> in_panels = {-1, {}};  // Which matrix, and which part of it.
    std::pair<int64_t, Range> in_strips = {-1, {}};
    Block block;
    BlockProduct<T> product;
    for (int64_t first_job = -plan_.block_jobs; queue.advance();) {
      if (queue.job() < first_job || queue.job() >= first_job + plan_.block_jobs) {
        first_job = queue.job() - queue.job() % plan_.block_jobs;
        block = plan_.block(first_job / plan_.block_jobs, is_backward);
        product = product_of(arguments, step, block, scratch);
      }
      product.first_row = (queue.job() - first_job) * plan_.job_rows;
      const bool is_last = queue.job() + 1 == first_job + plan_.block_jobs;
      product.end_row = is_last ? product.rows : product.first_row + plan_.job_rows;
      if (!is_packed_ && in_panels != std::pair(block.matrix, block.panels)) {
        const Matrix<Factor> b = matrix_of(arguments, 1, block).at(step * per_step, block.panels.begin * width_);
        routines_.pack(scratch, b, factors, product.columns);
        in_panels = {block.matrix, block.panels};
      }
      if (!strip_rows_.empty() && in_strips != std::pair(block.matrix, block.rows)) {
        // A helper may well get no other job of this band.
        const Range rows = queue.is_helping() ? Range{product.first_row, product.end_row} : Range{0, product.rows};
        const Matrix<Factor> a = matrix_of(arguments, 0, block).at(block.rows.begin + rows.begin, step * per_step);
        routines_.pack_strips(scratch + packed_elements() + rows.begin * product.depth, a.transposed(), factors,
                              rows.size());
        in_strips = {queue.is_helping() ? -1 : block.matrix, block.rows};
      }
      routines_.multiply(product);
    }
  }

  Matrix<Factor> matrix_of(const Arguments& arguments, size_t input, const Block& block) const {
    const Layout& layout = input == 0 ? a_ : b_;
    return matrix_in(layout, arguments.input<Factor>(input) + batch_offset(layout, batch_, block.matrix));
  }

  BlockProduct<T> product_of(const Arguments& arguments, int64_t step, const Block& block, const T* scratch) const {
    const auto packed_at = [&](int64_t first_step, Range panels) {
      const ptrdiff_t offset = batch_offset(b_, batch_, block.matrix) + (panels.begin * depth_ + first_step) * width_;
      return first_step < depth_ ? arguments.input<T>(1) + offset : nullptr;
    };
    const Matrix<Factor> a = matrix_of(arguments, 0, block).at(block.rows.begin, step * per_step);
    const int64_t steps = std::min(plan_.round_steps, depth_ - step);
    const int64_t column = block.panels.begin * width_;
    const ptrdiff_t corner = (block.matrix * rows_ + block.rows.begin) * columns_ + column;
    BlockProduct<T> product{.rows = block.rows.size(),
                            .columns = std::min(block.panels.size() * width_, columns_ - column),
                            .depth = steps,
                            .a = {reinterpret_cast<const T*>(a.data), a.row / per_step, a.column},
                            .b = is_packed_ ? packed_at(step, block.panels) : scratch,
                            .b_step = width_,
                            .b_panel = (is_packed_ ? depth_ : steps) * width_,
                            .c = arguments.output<T>() + corner,
                            .c_row = columns_,
                            .accumulates = step != 0,
                            .is_cold = true};
    if (fetches_) product.next_b = packed_at(block.is_last ? step + plan_.round_steps : step, block.next_panels);
    if (step + steps == depth_) product.epilogue = epilogue_.in<T>(arguments).at(corner, column);
    if (!strip_rows_.empty()) {
      product.a = {scratch + packed_elements(), 0, wide_strip_rows};
      product.a_rows = (steps == plan_.round_steps ? strip_rows_ : last_strip_rows_).data();
    }
    return product;
  }

  const ProductRoutines<T, Factor>& routines_ = product_routines<T, Factor>();
  int64_t width_ = routines_.panel_width;
  Layout a_;
  Layout b_;
  Shape batch_;
  int64_t rows_;
  int64_t depth_;  // In steps.
  int64_t columns_;
  bool is_packed_;
  bool fetches_;
  EpilogueInputs epilogue_;
  ProductPlan plan_;
  // Where each row of a packed A starts, in a whole round of steps and in the last. Empty if A is not packed.
  std::vector<ptrdiff_t> strip_rows_;
  std::vector<ptrdiff_t> last_strip_rows_;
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
     .make = by_factor_type<ProductKernel>,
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
