// Convolution and its two gradients: cuDNN where it has an engine, and else the definition.

#include <algorithm>
#include <array>
#include <optional>

#include "weft/graph/primitives.h"
#include "weft/kernels/cuda/dnn.h"
#include "weft/kernels/cuda/lowering.h"
#include "weft/kernels/cuda/windows.h"
#include "weft/tensor/text.h"

namespace weft::cuda {
namespace {

using Result = Convolution::Result;

Result result_of(const Node& node) {
  if (node.is(lowered::conv)) return Result::y;
  return node.is(lowered::conv_data_gradient) ? Result::x : Result::weight;
}

// A node's two inputs and its output, as x, the weight and y.
template <class T>
std::array<T, 3> by_role(Result result, const T& first, const T& second, const T& output) {
  if (result == Result::y) return {first, second, output};
  if (result == Result::x) return {output, second, first};
  return {first, output, second};
}

Convolution convolution_of(const Request& request) {
  const Result result = result_of(request.node);
  const Window window = Window::from(request.node.attributes);
  const auto [x, weight, y] =
      by_role(result, request.inputs[0].shape, request.inputs[1].shape, request.outputs[0].shape);
  return {.result = result,
          .dtype = request.outputs[0].dtype,
          .x = x,
          .weight = weight,
          .y = y,
          .strides = window.strides,
          .dilations = window.dilations,
          .pads = window.pads_before,
          .allows_tf32 = request.options.allow_tf32,
          .is_deterministic = request.options.deterministic};
}

class Conv final : public Work {
 public:
  Conv(const Request& request, const Convolution& convolution)
      : gpu_(request.gpu),
        result_(convolution.result),
        plan_(DnnPlan::find(gpu_, convolution)),
        direct_source_(window_source("direct_conv", request).constant("direction", static_cast<int64_t>(result_))) {
    const int64_t count = element_count(request.outputs[0].shape);
    const int64_t groups = request.node.attributes.integer("groups");
    const Shape& y = convolution.y;
    direct_grid_ = grid_for(result_ == Result::weight ? count * warp_size : count);
    direct_sizes_ = {count, element_count(Shape(y.begin(), y.end() - 1)), groups, convolution.weight.back(),
                     y.back() / groups};
    append(direct_sizes_, geometry_of(convolution.x, y));
  }

  std::string name() const override { return plan_ ? text("cudnn engine {}", plan_->engine()) : "cuda direct conv"; }
  size_t scratch_bytes() const override { return plan_ ? plan_->workspace_bytes() : 0; }

  void launch(const Arguments& arguments, CUstream stream) override {
    const auto [x, weight, y] = by_role(result_, arguments.inputs[0], arguments.inputs[1], arguments.outputs[0]);
    if (plan_ && std::min({alignment_of(x), alignment_of(weight), alignment_of(y)}) >= DnnPlan::alignment) {
      plan_->launch({x, weight, y, arguments.scratch}, stream);
      return;
    }
    if (!direct_) direct_.emplace(gpu_, direct_source_);
    Words words = {x, weight, y};
    append(words, direct_sizes_);
    direct_->launch(direct_grid_, words, stream);
  }

 private:
  Gpu& gpu_;
  Result result_;
  std::shared_ptr<DnnPlan> plan_;
  Source direct_source_;
  Grid direct_grid_;
  Words direct_sizes_;
  std::optional<Program> direct_;
};

}  // namespace

WorkPointer make_conv(const Request& request) { return std::make_unique<Conv>(request, convolution_of(request)); }

}  // namespace weft::cuda
