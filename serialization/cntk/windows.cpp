// Convolution and pooling. CNTK slides a window along every axis of a sample, the channels included.

#include <algorithm>

#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/reductions.h"
#include "weft/serialization/cntk/geometry.h"

namespace weft::cntk {
namespace {

constexpr size_t max_spatial_rank = 3;

// The windows along the first `count` axes of the file, in row-major order.
lowering::WindowAxes placed(const Geometry& geometry, const Dims& sample, size_t count) {
  lowering::WindowAxes windows;
  for (size_t axis = count; axis-- > 0;) windows.push_back(geometry.place(axis, sample.rbegin()[axis]).window);
  return windows;
}

// From [rows or 1, sample...].
Samples like_operand(const Samples& x, const Variable& rows) { return x.with(x.has_rows ? rows : squeeze(rows, 0)); }

void expect_one_place_along_channels(const Geometry& geometry, size_t axis, const Dim& channels) {
  const auto [window, count] = geometry.place(axis, channels);
  if (count != 1 || window.before != 0) fail("a kernel that slides along the channels is unsupported");
}

// [maps, window...].
Variable kernel_of(const Call& call, const Sizes& window) {
  const Dims maps = dims_between(call[0].data.dims(), 0, call[0].rank() - window.size());
  if (!maps.empty() && element_count(maps) != maps[0])
    fail("expected a kernel with one axis of maps, but got {}", maps);
  return reshape(call[0].data, joined({element_count(maps)}, Dims(window.rbegin(), window.rend())));
}

Results convolve_transposed(const Call& call) {
  const Samples& x = call[1];
  const Sizes window = kernel_window(call[0], x.rank());
  const Geometry geometry(call.attributes, window);
  const size_t spatial_rank = x.rank() - 1;
  const Item* given = call.attributes.find("outputShape");
  const bool is_given = given != nullptr && given->sizes().size() == x.rank() && given->sizes()[0] != 0;
  lowering::WindowAxes windows;
  for (size_t axis = spatial_rank; axis-- > 0;) {
    const lowering::WindowAxis plain = geometry.window(axis);
    const Dim count = x.sample_dims().rbegin()[axis];
    const Dim last_start = (count - 1) * plain.stride;
    Dim length = last_start + (geometry.pads_itself(axis) ? 1 : plain.span() - plain.before - plain.after);
    if (is_given && given->sizes()[axis] > 0) length = given->sizes()[axis];
    Placement forward = geometry.place(axis, length);
    if (count.known() && forward.count != count) {
      fail("expected an operand of size {} for an output of size {}, but got {}", forward.count, length, count);
    }
    forward.window.after = last_start + plain.span() - forward.window.before - length;
    windows.push_back(forward.window);
  }
  expect_one_place_along_channels(geometry, spatial_rank, window.back());
  return {like_operand(x, lowering::convolve_transposed(x.rows(), kernel_of(call, window), {}, windows))};
}

Results convolve(const Call& call) {
  if (call.attributes.flag_or("transpose", false)) return convolve_transposed(call);
  const Samples& x = call[1];
  Sizes window = kernel_window(call[0], x.rank());
  const Variable kernel = kernel_of(call, window);
  const int64_t groups = call.attributes.integer_or("groups", 1);
  const Dim channels = Dim(window.back()) * groups;
  window.back() = channels.value();
  const Geometry geometry(call.attributes, window);
  const size_t spatial_rank = x.rank() - 1;
  const Variable rows = conformed(x.rows(), 1, channels);
  expect_one_place_along_channels(geometry, spatial_rank, channels);
  return {
      like_operand(x, lowering::convolve(rows, kernel, {}, placed(geometry, x.sample_dims(), spatial_rank), groups))};
}

std::string_view unshared_weights(const Item& attributes) {
  const Item* sharing = attributes.find("sharing");
  return sharing != nullptr && std::ranges::count(sharing->integers(), 0) != 0 ? "with unshared weights" : "";
}

// The lengths that a convolution along a sequence gives. That axis lies just before the channels.
Results convolved_lengths(const Call& call) {
  const Samples& x = call[1];
  if (x.rank() == 0) fail("expected samples with channels");
  const Geometry geometry(call.attributes, kernel_window(call[0], x.rank() + 1));
  const size_t axis = x.rank() - 1;
  const lowering::WindowAxis window = geometry.window(axis);
  const int64_t unused = geometry.pads_itself(axis) ? 1 : (window.span() - window.before - window.after).value();
  const Variable room = sequence::lengths(x.data) - unused;
  return {x.with(cast(unsqueeze(where(room < 0, 0, room / window.stride + 1), 1), call.dtype()))};
}

Results pool(const Call& call) {
  const Samples& x = call[0];
  const int64_t kind = call.attributes["poolingType"].integer();
  if (kind != 0 && kind != 1) fail("the pooling type {} is unknown", kind);
  const bool is_max = kind == 0;
  const Sizes& window = call.attributes["poolingWindowShape"].sizes();
  if (x.rank() == 0 || window.size() > x.rank()) fail("its window {} has more axes than {}", window, x.sample_dims());
  if (is_unknown(window)) {
    Axes spatial;
    for (int64_t axis = -1; axis > -static_cast<int64_t>(x.rank()); --axis) spatial.push_back(axis);
    return {x.with(is_max ? max(x.data, spatial, true) : mean(x.data, spatial, true))};
  }

  // The axes beyond those that the window slides along become the channels.
  const Geometry geometry(call.attributes, window);
  const Dims sample = x.sample_dims();
  size_t spatial_rank = std::clamp<size_t>(x.rank() - 1, 1, max_spatial_rank);
  for (size_t axis = spatial_rank; axis < x.rank(); ++axis) {
    if (!geometry.place(axis, sample.rbegin()[axis]).changes_nothing()) spatial_rank = axis + 1;
  }
  const Dims channels = dims_between(sample, 0, x.rank() - spatial_rank);
  const Variable rows =
      x.reshaped(joined({element_count(channels)}, dims_between(sample, channels.size(), x.rank()))).rows();
  const lowering::WindowAxes windows = placed(geometry, sample, spatial_rank);
  const Variable y = is_max ? lowering::pool_max(rows, windows)
                            : lowering::pool_average(rows, windows, lowering::Rounding::down,
                                                     call.attributes.flag_or("includePad", false));
  return {like_operand(x, y).reshaped(joined(channels, dims_between(y.dims(), 2, y.rank())))};
}

}  // namespace

Operators window_operators() {
  return {
      {"Convolution", 2, 2, convolve, unshared_weights},
      {"ConvolutionSequenceShape", 2, 2, convolved_lengths},
      {"Pooling", 1, 1, pool},
  };
}

}  // namespace weft::cntk
