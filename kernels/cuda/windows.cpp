// Sliding windows, and pooling.

#include "weft/kernels/cuda/windows.h"

#include <algorithm>

#include "weft/graph/primitives.h"
#include "weft/tensor/text.h"

namespace weft::cuda {
namespace {

// Missing axes come first.
Integers padded(Integers values, int64_t filler) {
  values.insert(values.begin(), most_spatial_axes - values.size(), filler);
  return values;
}

WorkPointer make_pooling(std::string_view name, const Request& request, const Shape& x, const Shape& y) {
  const std::string& kind = request.node.attributes.text("kind");
  const int64_t lanes = lanes_for(x.back());
  const int64_t count = element_count(request.outputs[0].shape) / lanes;
  Words words = {count, x.back()};
  append(words, geometry_of(x, y));
  const Source source = window_source(name, request)
                            .constant("lanes", lanes)
                            .constant("input_count", std::ssize(request.inputs))
                            .constant("is_max", kind == "max")
                            .constant("counts_padding", kind == "average_padded");
  return make_single_launch(request, source, grid_for(count), words);
}

}  // namespace

Source window_source(std::string_view name, const Request& request) {
  const Window window = Window::from(request.node.attributes);
  const Integers sizes = padded(window.sizes, 1);
  const Integers strides = padded(window.strides, 1);
  const Integers dilations = padded(window.dilations, 1);
  const Integers before = padded(window.pads_before, 0);
  const Integers after = padded(window.pads_after, 0);
  int64_t margin = element_count(sizes);
  std::string axes;
  for (size_t i = 0; i < most_spatial_axes; ++i) {
    margin = std::max(margin, before[i] + after[i] + strides[i] + sizes[i] * dilations[i]);
    axes += text("struct Axis{} {{ static constexpr Index size = {}, stride = {}, dilation = {}, pad = {}; }};\n", i,
                 sizes[i], strides[i], dilations[i], before[i]);
  }
  return Source(name)
      .type("T", request.outputs[0].dtype)
      .index(request.largest_count() + margin)
      .constant("spatial_rank", std::ssize(window.sizes))
      .code(axes);
}

Words geometry_of(const Shape& x, const Shape& y) {
  Words words;
  for (const Shape* shape : {&x, &y}) append(words, padded({shape->begin() + 1, shape->end() - 1}, 1));
  return words;
}

WorkPointer make_pool(const Request& request) {
  return make_pooling("pool", request, request.inputs[0].shape, request.outputs[0].shape);
}

WorkPointer make_pool_gradient(const Request& request) {
  return make_pooling("pool_gradient", request, request.outputs[0].shape, request.inputs[0].shape);
}

}  // namespace weft::cuda
