// Crop, which may have to work out its offsets from the windows that led to its two images.

#include <array>

#include "weft/graph/ops/building.h"
#include "weft/serialization/cntk/geometry.h"
#include "weft/tensor/convert.h"
#include "weft/tensor/text.h"

namespace weft::cntk {
namespace {

// Pixel p of one image lies at `scale * p + shift` in another, along the file's first two axes.
struct Mapping {
  std::array<double, 2> scale = {1, 1};
  std::array<double, 2> shift = {0, 0};
};

// Where the pixels of an image lie in each image that it is computed from.
using Ancestry = std::map<Source, Mapping>;

// Goes on with `mapping` from the output of `vertex` to its operand `image`.
Mapping through_window(const Lowering& lowering, const Source& output, const Source& image, Mapping mapping) {
  const Vertex& vertex = lowering.network.vertices[output.vertex];
  const bool is_transposed = vertex.item->flag_or("transpose", false);
  const Dims larger = lowering.values.at(is_transposed ? output : image).sample_dims();
  if (larger.size() < 2) fail("expected images, but \"{}\" has {}", vertex.uid, larger);
  const Geometry geometry(*vertex.item, vertex.op == "Pooling"
                                            ? (*vertex.item)["poolingWindowShape"].sizes()
                                            : kernel_window(lowering.values.at(vertex.inputs[0]), larger.size()));
  for (size_t axis = 0; axis < 2; ++axis) {
    const lowering::WindowAxis window = geometry.place(axis, larger.rbegin()[axis]).window;
    const auto stride = static_cast<double>(window.stride);
    const double centre = static_cast<double>(window.size - 1) / 2 - static_cast<double>(window.before.value());
    mapping.scale[axis] *= is_transposed ? 1 / stride : stride;
    mapping.shift[axis] =
        is_transposed ? (mapping.shift[axis] - centre) / stride : mapping.shift[axis] * stride + centre;
  }
  return mapping;
}

Ancestry ancestry_of(const Lowering& lowering, const Source& start) {
  Ancestry found = {{start, {}}};
  for (std::vector<Source> open = {start}; !open.empty();) {
    const Source output = open.back();
    open.pop_back();
    const Vertex& vertex = lowering.network.vertices[output.vertex];
    const auto reach = [&](const Source& input, const Mapping& mapping) {
      const auto value = lowering.values.find(input);
      const bool is_image = value != lowering.values.end() && value->second.has_rows;
      if (is_image && found.emplace(input, mapping).second) open.push_back(input);
    };
    Mapping mapping = found[output];
    if (vertex.role != Role::function) continue;
    if (vertex.op == "Convolution" || vertex.op == "Pooling") {
      if (!lowering.values.contains(vertex.inputs.back())) continue;
      reach(vertex.inputs.back(), through_window(lowering, output, vertex.inputs.back(), mapping));
    } else if (vertex.op == "Crop") {
      const auto& offsets = lowering.notes.crop_offsets.at(&vertex);
      for (size_t axis = 0; axis < 2; ++axis) mapping.shift[axis] += static_cast<double>(offsets[axis]);
      reach(vertex.inputs[0], mapping);
    } else if (find_operator(vertex.op)->is_elementwise || vertex.op == "BatchNormalization" ||
               vertex.op == "Dropout") {
      for (const Source& input : vertex.inputs) reach(input, mapping);
    }
  }
  return found;
}

// Without given offsets, the two images are lined up by an ancestor that they share, or by two that are named as equal.
Sizes offsets_of_crop(const Call& call) {
  if (const Item* given = call.attributes.find("offset")) return given->integers();
  const std::vector<Source>& inputs = call.vertex.inputs;
  const Ancestry cropped = ancestry_of(call.lowering, inputs[0]);
  for (const auto& [ancestor, reference] : ancestry_of(call.lowering, inputs[1])) {
    auto own = cropped.find(ancestor);
    if (inputs.size() == 4 && (ancestor == inputs[2] || ancestor == inputs[3]) && own == cropped.end()) {
      own = cropped.find(ancestor == inputs[2] ? inputs[3] : inputs[2]);
    }
    if (own == cropped.end()) continue;
    Sizes offsets;
    for (size_t axis = 0; axis < 2; ++axis) {
      offsets.push_back(convert<int64_t>((reference.shift[axis] - own->second.shift[axis]) / own->second.scale[axis]));
    }
    return offsets;
  }
  fail("it has no offsets, and its operands share no image that would give them");
}

Results crop(const Call& call) {
  const Sizes offsets = offsets_of_crop(call);
  if (call[0].rank() < 2 || call[1].rank() < 2 || offsets.size() != 2 || offsets[0] < 0 || offsets[1] < 0) {
    fail("expected two images and two offsets of 0 or more, but got {}, {} and {}", call[0].sample_dims(),
         call[1].sample_dims(), offsets);
  }
  call.lowering.notes.crop_offsets[&call.vertex] = offsets;
  Variable x = call[0].data;
  for (const int64_t axis : {0, 1}) x = slice(x, -1 - axis, offsets[axis], call[1].data.dim(-1 - axis) + offsets[axis]);
  return {call[0].with(x)};
}

}  // namespace

Operators crop_operators() { return {{"Crop", 2, 4, crop}}; }

}  // namespace weft::cntk
