// Operators on parts of an image: unpooling, pooling of regions, and cropping.

#include <array>
#include <cmath>

#include "weft/graph/gradients.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/cntk/geometry.h"
#include "weft/serialization/lowering/detection.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/tensor/convert.h"

namespace weft::cntk {
namespace {

// Each element goes to where its window of the second operand is greatest. Where windows overlap, the last wins.
Results unpool(const Call& call) {
  const Samples image = call[1].laid_over(call[0]);
  const Samples pooled = call[0].laid_over(image);
  const Dims sample = image.sample_dims();
  const Geometry geometry(call.attributes, call.attributes["unpoolingWindowShape"].sizes());

  // [windows, members]: the flat position of each member, and whether it is not padding.
  Variable members = full({i64, {1, 1}}, 0);
  Variable is_inside = full({boolean, {1, 1}}, 1);
  Dims counts;
  for (size_t axis = sample.size(); axis-- > 0;) {
    const Dim length = sample.rbegin()[axis];
    const auto [window, count] = geometry.place(axis, length);
    const Variable starts = reshape(arange(count), {count, 1, 1}) * window.stride - size_value(window.before);
    const Variable positions = starts + arange(window.size);
    const auto spread = [](const Variable& x) { return reshape(x, {x.dim(0), 1, x.dim(1), 1}); };
    const Dims dims = {members.dim(0) * count, members.dim(1) * window.size};
    members = reshape(spread(members) * size_value(length) + positions, dims);
    is_inside =
        reshape(logical_and(spread(is_inside), logical_and(positions >= 0, positions < size_value(length))), dims);
    counts.push_back(count);
  }
  members = where(is_inside, members, 0);

  const Variable pixels = image.reshaped({element_count(sample)}).rows();
  const Variable best = argmax(where(is_inside, gather(stop_gradient(pixels), members, 1), -HUGE_VAL), -1, true);
  const Variable row_starts = unsqueeze(arange(pixels.dim(0)), 1) * size_value(pixels.dim(1));
  const Variable places = squeeze(take_along_axis(unsqueeze(members, 0), best), -1) + row_starts;
  const Variable values = pooled.reshaped(counts).reshaped({element_count(counts)}).rows();
  return {image.with(reshape(scatter(flatten(zeros_like(pixels), 0), places, values), image.data.dims()))};
}

// Where the file has no `spatialScale`, a region is x, y, width and height, as fractions of the image.
Variable corners_of_fractions(const Variable& regions, const Variable& images) {
  const Variable size = stack({size_value(images.dim(3), regions.dtype()), size_value(images.dim(2), regions.dtype())});
  const Variables halves = chunk(regions, 2);
  const Variable first = lowering::round_half_away(halves[0] * size);
  return concat({first, first + maximum(lowering::round_half_away(halves[1] * size), 1) - 1});
}

Results pool_regions(const Call& call) {
  const Samples image = call[0].laid_over(call[1]);
  const Samples regions = call[1].laid_over(image).at_rank(2);
  const Sizes& grid = call.attributes["roiOutputShape"].sizes();
  if (image.rank() != 3 || regions.rank() != 2 || grid.size() != 2) {
    fail("expected an image, regions and a grid of 3, 2 and 2 axes, but got {}, {} and {}", image.sample_dims(),
         regions.sample_dims(), grid);
  }
  const Variable x = image.rows();
  const Dim count = regions.sample_dims()[0];
  const Variable owners = flatten(broadcast(unsqueeze(arange(x.dim(0)), 1), {x.dim(0), count}), 0);
  const Variable boxes = reshape(regions.data, {owners.dim(0), 4});
  const Item* scale = call.attributes.find("spatialScale");
  const Variable y = lowering::max_roi_pool(x, owners, scale != nullptr ? boxes : corners_of_fractions(boxes, x),
                                            scale != nullptr ? scale->number() : 1, grid[1], grid[0]);
  const Dims rows = dims_between(image.data.dims(), 0, image.has_rows ? 1 : 0);
  return {image.with(reshape(y, joined(rows, {count, x.dim(1), grid[1], grid[0]})))};
}

std::string_view region_averages(const Item& attributes) {
  return attributes.integer_or("poolingType", 0) == 0 ? "" : "with averages";
}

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

Operators region_operators() {
  return {
      {"Unpooling", 2, 2, unpool},
      {"ROIPooling", 2, 2, pool_regions, region_averages},
      {"Crop", 2, 4, crop},
  };
}

}  // namespace weft::cntk
