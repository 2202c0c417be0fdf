#pragma once

// Internal: how a layer comes by its Parameters.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/graph/initializer.h"
#include "weft/graph/layers/layer.h"

namespace weft {

struct Declaration {
  std::string name;  // Within the layer, as in "weight".
  Type type;
  Initializer initializer;
  bool trainable = true;
};

using Declare = std::function<std::vector<Declaration>(const Variable& x)>;
using Compute = std::function<Variable(const Variable& x, const Variables& parameters)>;

// A layer that gives `compute(x, parameters)`. The first application that succeeds creates the Parameters that
// `declare` lists for its input, named under the enclosing layers. `call`, a literal, names the layer in errors.
Layer parameterized(std::string_view call, Declare declare, Compute compute);

}  // namespace weft
