#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "weft/graph/function.h"

namespace weft {

// How gradients change Parameters, as a function on graphs.
struct Optimizer {
  // Gives the next value of each Parameter, and of any state that it makes. `rate` is a float64 scalar.
  using Updates =
      std::function<std::vector<Update>(const Variables& parameters, const Variables& gradients, const Variable& rate)>;

  double rate = 0;  // The first learning rate.
  Updates updates;
};

// For writing optimizers: zeros in the shape of `parameter` that last from step to step, named as in "head.bias.mean".
// They are float32 for a Parameter of 16 bits.
Variable optimizer_state(const Variable& parameter, std::string_view name);

// Lazy updates: a matrix that the loss reads only by rows, as an embedding or through a sparse Input, has just the rows
// that a batch uses read and written. The others get no weight decay and no momentum. Other Parameters are updated as
// ever, and so is one whose gradient has been transformed by more than a scalar factor.

struct SgdOptions {
  double rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;  // Times the Parameter, added to its gradient.
  bool lazy = false;        // See "Lazy updates" above.
};

// The arithmetic of `torch.optim.SGD`. An option out of its range is an error.
Optimizer sgd(const SgdOptions& options = {});

struct AdamOptions {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;  // Times the Parameter, added to its gradient.
  bool lazy = false;        // See "Lazy updates" above.
};

// The arithmetic of `torch.optim.Adam`. An option out of its range is an error.
Optimizer adam(const AdamOptions& options = {});

}  // namespace weft
