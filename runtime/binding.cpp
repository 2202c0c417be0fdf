#include "weft/runtime/binding.h"

#include <algorithm>

#include "weft/graph/control_primitives.h"
#include "weft/graph/ops/agreement.h"
#include "weft/graph/primitives.h"
#include "weft/runtime/arena_layout.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

template <class Work>
void at_node(const Node& node, const Bindings& bindings, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    std::string sizes;
    for (const auto& [name, value] : bindings.entries()) sizes += text(", {} = {}", name, value);
    fail("{}{}: {}", describe(node), sizes.empty() ? "" : ", with" + sizes.substr(1), error.what());
  }
}

void check_view(const Node& view, const Bindings& bindings) {
  const Shape from = bindings.evaluate(view.inputs[0].dims());
  const Shape to = bindings.evaluate(view.types[0].dims);
  check_agreement(view, from, to);
  const int64_t count = element_count(to);
  if (view.is(op::reshape) && count != element_count(from)) fail("cannot reshape {} to {}", from, to);
  if (!view.is(op::slice) || count == 0) return;
  const Shape starts = bindings.evaluate(view.attributes.dims("starts"));
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const int64_t first = starts[axis];
    const int64_t last = (Dim(to[axis] - 1) * view.attributes.integers("steps")[axis] + first).value();
    if (std::min(first, last) < 0 || std::max(first, last) >= from[axis]) {
      fail("positions {} to {} are not all within axis {} of {}", first, last, axis, from);
    }
  }
}

// No machine has so much memory, and the arithmetic of kernels on the bytes of a smaller value cannot overflow.
Shape checked_shape(const Type& type, const Bindings& bindings) {
  constexpr int64_t max_elements = int64_t{1} << 48;
  Shape shape = bindings.evaluate(type.dims);
  if (element_count(shape) > max_elements) fail("a value of the shape {} is too large for any memory", shape);
  return shape;
}

BoundStep bind(const Step& step, const Bindings& bindings, Context& context) {
  BoundStep bound{.step = &step};
  const auto layouts_of = [&](const std::vector<Place>& places) {
    std::vector<Layout> layouts;
    layouts.reserve(places.size());
    for (const Place& place : places) {
      layouts.push_back({place.type.dtype, checked_shape(place.type, bindings), bindings.evaluate(place.strides)});
      bound.offsets.push_back(bindings.evaluate(place.offset) * static_cast<ptrdiff_t>(size_of(place.type.dtype)));
    }
    return layouts;
  };
  bound.inputs = layouts_of(step.inputs);
  bound.outputs = layouts_of(step.outputs);
  const auto is_filled = [](const Layout& layout) { return element_count(layout.shape) != 0; };
  if (std::ranges::count_if(bound.outputs, is_filled) != 0 && step.bodies.empty() && !step.node->is(op::range)) {
    bound.kernel = context.make_kernel({*step.node, bindings, bound.inputs, bound.outputs});
  }
  return bound;
}

}  // namespace

BoundSegment bind(const Plan& plan, const Segment& segment, const Bindings& bindings, Context& context) {
  for (const auto& view : segment.views) at_node(*view, bindings, [&] { check_view(*view, bindings); });

  BoundSegment bound;
  bound.steps.reserve(segment.steps.size());
  size_t scratch_bytes = 0;
  for (const Step& step : segment.steps) {
    at_node(*step.node, bindings, [&] { bound.steps.push_back(bind(step, bindings, context)); });
    if (const auto& kernel = bound.steps.back().kernel)
      scratch_bytes = std::max(scratch_bytes, kernel->scratch_bytes());
  }

  std::vector<Lifetime> lifetimes;
  for (const size_t index : segment.buffers) {
    const Buffer& buffer = plan.buffers[index];
    bound.extents.push_back(static_cast<size_t>(bindings.evaluate(buffer.bytes)));
    if (buffer.kind == Buffer::Kind::arena)
      lifetimes.push_back({bound.extents.back(), buffer.first_step, buffer.last_step});
  }
  const ArenaLayout layout = lay_out_arena(lifetimes);
  auto offset = layout.offsets.begin();
  for (size_t i = 0; i < segment.buffers.size(); ++i) {
    if (plan.buffers[segment.buffers[i]].kind == Buffer::Kind::arena) bound.extents[i] = *offset++;
  }
  bound.scratch_offset = layout.bytes;
  bound.arena_bytes = layout.bytes + scratch_bytes;
  return bound;
}

}  // namespace weft
