#pragma once

// Internal: operators on boxes.

#include <cstdint>

#include "weft/graph/variable.h"

namespace weft::lowering {

// The maximum in each cell of a grid over each region: [regions, channels, rows, columns], and 0 for an empty cell.
// `x` is [batch, channels, height, width], and the integers `images` [regions] pick from its batch. `corners`
// [regions, 4] are the first and last pixels, x1, y1, x2, y2, before they are multiplied by `scale` and rounded.
// Equal maxima share the gradient. On a symbolic axis, a cell of over 511 pixels is an error in the run.
Variable max_roi_pool(const Variable& x, const Variable& images, const Variable& corners, double scale, int64_t rows,
                      int64_t columns);

struct Suppression {
  Variable threshold;               // A scalar: the intersection over union above which a box is dropped.
  bool drops_at_threshold = false;  // Whether it is dropped at exactly that, too.
  Variable most;                    // An int64 scalar that limits the boxes kept in each group, or null.
  Variable classes;                 // [groups, boxes], if a box drops only those of its own class; or null.
};

// Non-maximum suppression. `corners` [groups, boxes, 4] are two low coordinates and then the two high ones, best box
// first. Of the bool `candidates` [groups, boxes], it gives those that no better box which is kept overlaps.
Variable suppress_overlaps(const Variable& corners, const Variable& candidates, const Suppression& options);

}  // namespace weft::lowering
