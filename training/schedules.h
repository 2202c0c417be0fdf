#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace weft {

// The factor on the learning rate after so many epochs, parts of one included. An argument out of its range is an
// error.
using Schedule = std::function<double(double epochs_done)>;

// Multiplies by `factor` after each of those epochs.
Schedule step_schedule(std::vector<int64_t> after_epochs, double factor = 0.1);

// Falls along half a cosine to `last`, and stays there.
Schedule cosine_schedule(double epochs, double last = 0);

struct OneCycleOptions {
  double rise = 0.3;  // The share of the epochs before the peak.
  double first = 1.0 / 25;
  double last = 1.0 / 25 / 1e4;
};

// Rises from `first` to 1 and falls to `last`, each along half a cosine.
Schedule one_cycle_schedule(double epochs, const OneCycleOptions& options = {});

// As PyTorch's `ReduceLROnPlateau`: the rate is multiplied by `factor` whenever more than `patience` epochs in a row
// have not bettered the best figure by the share `threshold` of it.
struct Plateau {
  double factor = 0.1;
  int64_t patience = 10;
  double threshold = 1e-4;

  // The factor on the rate after epochs with those figures, of which lower is better.
  double factor_after(const std::vector<double>& figures) const;
};

}  // namespace weft
