#include "weft/kernels/cuda/dnn.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "weft/kernels/cuda/cache.h"
#include "weft/kernels/cuda/dnn_descriptor.h"

namespace weft::cuda {
namespace {

constexpr size_t most_plans = 1024;
constexpr size_t most_engines_asked = 64;
constexpr size_t most_workspace_bytes = size_t{1} << 30;
constexpr int64_t x_id = 1;
constexpr int64_t weight_id = 2;
constexpr int64_t y_id = 3;

struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name x, weight, y, window, alpha, beta;
};

// In the order of Convolution::Result.
constexpr auto operation_names = std::to_array<OperationNames>({
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
});

cudnnDataType_t type_of(DType dtype) {
  switch (dtype) {
    case f16: return CUDNN_DATA_HALF;
    case bf16: return CUDNN_DATA_BFLOAT16;
    case f32: return CUDNN_DATA_FLOAT;
    default: return CUDNN_DATA_DOUBLE;
  }
}

// cuDNN takes two spatial axes at least.
Convolution with_two_axes(Convolution convolution) {
  if (convolution.strides.size() > 1) return convolution;
  for (Shape* shape : {&convolution.x, &convolution.weight, &convolution.y}) shape->insert(shape->begin() + 1, 1);
  for (Integers* steps : {&convolution.strides, &convolution.dilations}) steps->insert(steps->begin(), 1);
  convolution.pads.insert(convolution.pads.begin(), 0);
  return convolution;
}

// cuDNN lists the channels second, wherever they lie in memory.
Descriptor describe_tensor(int64_t id, DType dtype, Shape shape) {
  Strides strides = dense_strides(shape);
  for (Shape* axes : {&shape, &strides}) std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type_of(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{DnnPlan::alignment});
  return tensor;
}

Descriptor describe_window(const Convolution& convolution) {
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, type_of(arithmetic_type(convolution.dtype)))
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{std::ssize(convolution.strides)})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, convolution.strides)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, convolution.dilations)
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, convolution.pads)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, convolution.pads);
  return window;
}

// The last descriptor is the operation graph, which refers to the others. Empty if cuDNN refuses the shapes.
std::vector<Descriptor> describe_graph(cudnnHandle_t handle, const Convolution& convolution) {
  const OperationNames& names = operation_names.at(static_cast<size_t>(convolution.result));
  std::vector<Descriptor> parts;
  parts.push_back(describe_tensor(x_id, convolution.dtype, convolution.x));
  parts.push_back(describe_tensor(weight_id, convolution.dtype, convolution.weight));
  parts.push_back(describe_tensor(y_id, convolution.dtype, convolution.y));
  parts.push_back(describe_window(convolution));
  if (!std::ranges::all_of(parts, &Descriptor::try_finalize)) return {};

  Descriptor operation(names.type);
  operation.set(names.x, parts[0]).set(names.weight, parts[1]).set(names.y, parts[2]).set(names.window, parts[3]);
  if (convolution.dtype == f64) {
    operation.set(names.alpha, 1.0).set(names.beta, 0.0);
  } else {
    operation.set(names.alpha, 1.0F).set(names.beta, 0.0F);
  }
  if (!operation.try_finalize()) return {};

  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle).set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
  if (!graph.try_finalize()) return {};
  parts.push_back(std::move(operation));
  parts.push_back(std::move(graph));
  return parts;
}

// Engine configurations, those expected to be fastest first.
std::vector<Descriptor> suggest_engines(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (!heuristic.try_finalize()) return {};
  return heuristic.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most_engines_asked);
}

Descriptor engine_of(const Descriptor& configuration) {
  return std::move(configuration.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0));
}

bool is_precise_enough(const Descriptor& engine, const Convolution& convolution) {
  const auto notes =
      engine.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  // Some float16 engines write zero for a result that is not finite.
  if (convolution.dtype == f16 && std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP) == 0) return false;
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: return true;
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return convolution.dtype == f32 && !convolution.allows_tf32;
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return convolution.is_deterministic;
      default: return false;
    }
  });
}

class Plan final : public DnnPlan {
 public:
  Plan(Gpu& gpu, cudnnHandle_t handle, std::vector<Descriptor> parts, Descriptor plan, int64_t engine)
      : gpu_(gpu),
        handle_(handle),
        parts_(std::move(parts)),
        plan_(std::move(plan)),
        engine_(engine),
        workspace_bytes_(plan_.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)) {}
  // A plan may own code that is still running.
  ~Plan() override { gpu_.drain(); }

  int64_t engine() const override { return engine_; }
  size_t workspace_bytes() const override { return workspace_bytes_; }

  void launch(const ConvolutionAddresses& at, CUstream stream) override {
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Integers{x_id, weight_id, y_id})
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, std::vector<void*>{at.x, at.weight, at.y})
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<void*>(at.workspace))
        .finalize();
    check(cudnnSetStream(handle_, stream));
    check(cudnnBackendExecute(handle_, plan_.get(), pack.get()));
  }

 private:
  Gpu& gpu_;
  cudnnHandle_t handle_;
  std::vector<Descriptor> parts_;
  Descriptor plan_;
  int64_t engine_;
  size_t workspace_bytes_;
};

std::shared_ptr<DnnPlan> make_plan(Gpu& gpu, cudnnHandle_t handle, const Convolution& convolution) {
  std::vector<Descriptor> parts = describe_graph(handle, convolution);
  if (parts.empty()) return nullptr;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor& configuration : suggest_engines(parts.back(), mode)) {
      const Descriptor engine = engine_of(configuration);
      if (!is_precise_enough(engine, convolution)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle).set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (!plan.try_finalize()) continue;
      if (std::cmp_greater(plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE), most_workspace_bytes)) continue;
      parts.push_back(std::move(configuration));
      return std::make_shared<Plan>(gpu, handle, std::move(parts), std::move(plan),
                                    engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
    }
  }
  return nullptr;
}

struct Library {
  explicit Library(Gpu& /*gpu*/) { check(cudnnCreate(&handle)); }

  cudnnHandle_t handle = nullptr;
  Cache<Convolution, std::shared_ptr<DnnPlan>> plans{most_plans};
};

}  // namespace

std::shared_ptr<DnnPlan> DnnPlan::find(Gpu& gpu, const Convolution& convolution) {
  const bool is_empty = element_count(convolution.x) == 0 || element_count(convolution.y) == 0;
  if (!is_floating(convolution.dtype) || is_empty) return nullptr;
  auto& library = gpu.part<Library>();
  return library.plans.find_or_make(convolution,
                                    [&] { return make_plan(gpu, library.handle, with_two_axes(convolution)); });
}

}  // namespace weft::cuda
