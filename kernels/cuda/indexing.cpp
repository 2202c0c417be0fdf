// Gather and its adjoint.

#include <algorithm>
#include <bit>

#include "weft/kernels/cuda/kernel.h"

namespace weft::cuda {
namespace {

constexpr int64_t threads_for_ordered_sums = int64_t{1} << 16;

// The 16-bit floats are summed in float32, in scratch, and rounded once.
class ScatterAdd final : public Work {
 public:
  explicit ScatterAdd(const Request& request)
      : sums_{arithmetic_type(request.outputs[0].dtype), request.outputs[0].shape, request.outputs[0].strides},
        uses_atomics_(size_of(sums_.dtype) >= 4 && (is_integer(sums_.dtype) || !request.options.deterministic)),
        program_(request.gpu, Source("scatter_add")
                                  .type("T", request.inputs[0].dtype)
                                  .index(request.largest_count())
                                  .constant("uses_atomics", uses_atomics_)) {
    const int64_t batch = sums_.shape[0];
    const int64_t rows = sums_.shape[1];
    const int64_t width = sums_.shape[2];
    const int64_t picks = request.inputs[1].shape[1];
    const int64_t wanted = std::clamp<int64_t>(threads_for_ordered_sums / (batch * width), 1, rows);
    const auto owners = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(wanted)));
    grid_ = grid_for(batch * (uses_atomics_ ? picks : owners) * width);
    rest_ = {batch, picks, rows, width, owners};
    append(rest_, request.index_check());
    if (sums_ != request.outputs[0]) round_ = make_copy(request.gpu, sums_, request.outputs[0]);
  }

  std::string name() const override { return uses_atomics_ ? "cuda scatter_add atomic" : "cuda scatter_add ordered"; }
  size_t scratch_bytes() const override { return round_ ? sums_bytes() : 0; }

  void launch(const Arguments& arguments, CUstream stream) override {
    std::byte* sums = round_ ? arguments.scratch : arguments.outputs[0];
    clear(sums, sums_bytes(), stream);
    Words words = {arguments.inputs[0], arguments.inputs[1], sums};
    append(words, rest_);
    program_.launch(grid_, words, stream);
    if (round_) launch_copy(*round_, sums, arguments.outputs[0], stream);
  }

 private:
  size_t sums_bytes() const { return element_count(sums_.shape) * size_of(sums_.dtype); }

  Layout sums_;
  bool uses_atomics_;
  Program program_;
  Grid grid_;
  Words rest_;
  WorkPointer round_;
};

}  // namespace

WorkPointer make_gather(const Request& request) {
  const Layout& result = request.outputs[0];
  const int64_t lanes = lanes_for(result.shape[2]);
  const int64_t count = element_count(result.shape) / lanes;
  Words words = {count, result.shape[2] / lanes, result.shape[1], request.inputs[0].shape[1]};
  append(words, request.index_check());
  return make_single_launch(
      request, Source("gather").type("T", result.dtype).index(request.largest_count()).constant("lanes", lanes),
      grid_for(count), words);
}

WorkPointer make_scatter_add(const Request& request) { return std::make_unique<ScatterAdd>(request); }

}  // namespace weft::cuda
