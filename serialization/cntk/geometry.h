#pragma once

// Internal: where CNTK puts the windows of a convolution or a pooling.

#include <utility>

#include "weft/serialization/cntk/call.h"
#include "weft/serialization/lowering/windows.h"

namespace weft::cntk {

// A window along one axis, and how many places it takes.
struct Placement {
  lowering::WindowAxis window;
  Dim count;

  bool changes_nothing() const {
    return window.size == 1 && window.stride == 1 && window.before == 0 && window.after == 0;
  }
};

// Reads the attributes that convolution and pooling share. Axes are numbered as in the file.
class Geometry {
 public:
  // Along axes beyond `window`, it has size 1.
  Geometry(const Item& attributes, Sizes window) : attributes_(attributes), window_(std::move(window)) {}

  // Without padding, unless that is explicit.
  lowering::WindowAxis window(size_t axis) const;
  bool pads_itself(size_t axis) const { return setting("autoPadding", axis, 0) != 0; }
  Placement place(size_t axis, const Dim& length) const;

 private:
  int64_t setting(std::string_view key, size_t axis, int64_t absent) const;

  const Item& attributes_;
  Sizes window_;
};

// The window of a convolution's `kernel` over samples of rank `rank`.
Sizes kernel_window(const Samples& kernel, size_t rank);

}  // namespace weft::cntk
