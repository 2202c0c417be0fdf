#pragma once

// Internal: a graph as a list of kernels and the memory that they use, for any values of its symbols.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "weft/graph/passes/graph.h"

namespace weft {

struct Plan;

struct Buffer {
  enum class Kind : uint8_t {
    arena,     // Lives from its first step to its last, within one segment.
    held,      // Has memory of its own, which outlasts its segment.
    external,  // An input, a Parameter or Constant, or an output of a body.
  };

  Kind kind = Kind::arena;
  Dim bytes;
  size_t segment = 0;
  size_t first_step = 0;
  size_t last_step = 0;
};

// A strided view of a buffer, in elements.
struct Place {
  size_t buffer = 0;
  Type type;
  Dims strides;
  Dim offset;
};

struct Step {
  std::shared_ptr<const Node> node;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  std::vector<Plan> bodies;  // Of a control operator.
};

// Steps whose sizes are all known when the first one starts. A `range` binds a symbol, so it starts a segment.
struct Segment {
  std::vector<Step> steps;
  std::vector<size_t> buffers;       // Those first written here, in order.
  NodeList views;                    // Those whose bounds depend on symbols.
  std::vector<std::string> symbols;  // All that its sizes depend on.
};

struct Plan {
  struct Stored {
    Variable leaf;  // A Parameter or Constant.
    size_t buffer = 0;
    bool is_updated = false;
  };

  std::vector<Buffer> buffers;  // The first are the graph's inputs.
  std::vector<Stored> stored;
  std::vector<Place> outputs;  // Each a whole buffer of its own.
  // The first segment depends on nothing but stored values, and runs only when one has changed.
  std::vector<Segment> segments;
};

// One step a line.
std::string to_string(const Plan& plan);

}  // namespace weft
