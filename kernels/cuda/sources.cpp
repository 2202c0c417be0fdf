// Kernels that make numbers from nothing.

#include "weft/kernels/cuda/kernel.h"

namespace weft::cuda {

WorkPointer make_size(const Request& request) {
  const int64_t size = element_count(request.bindings.evaluate(request.node.attributes.dims()));
  return make_single_launch(request, Source("iota"), grid_for(1), {1, size});
}

WorkPointer make_iota(const Request& request) {
  const int64_t count = element_count(request.outputs[0].shape);
  return make_single_launch(request, Source("iota"), grid_for(count), {count, 0});
}

WorkPointer make_random(const Request& request) {
  const int64_t count = element_count(request.outputs[0].shape);
  return make_single_launch(request, Source("random"), grid_for(divide_up(count, 4)),
                            {count, request.node.attributes.integer("stream")});
}

}  // namespace weft::cuda
