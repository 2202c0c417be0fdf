#include "weft/training/schedules.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "weft/tensor/text.h"

namespace weft {
namespace {

void check_factor(double factor) {
  if (!std::isfinite(factor) || factor < 0) fail("a factor on the rate must be at least 0, but is {}", factor);
}

void check_epochs(double epochs) {
  if (!(epochs > 0)) fail("a schedule needs more than 0 epochs, but has {}", epochs);
}

double along_cosine(double from, double to, double share) {
  return std::lerp(to, from, (1 + std::cos(std::numbers::pi * std::min(share, 1.0))) / 2);
}

}  // namespace

Schedule step_schedule(std::vector<int64_t> after_epochs, double factor) {
  check_factor(factor);
  return [drops = std::move(after_epochs), factor](double epochs_done) {
    const auto is_past = [&](int64_t drop) { return epochs_done >= static_cast<double>(drop); };
    return std::pow(factor, std::ranges::count_if(drops, is_past));
  };
}

Schedule cosine_schedule(double epochs, double last) {
  check_epochs(epochs);
  check_factor(last);
  return [=](double epochs_done) { return along_cosine(1, last, epochs_done / epochs); };
}

Schedule one_cycle_schedule(double epochs, const OneCycleOptions& options) {
  check_epochs(epochs);
  check_factor(options.first);
  check_factor(options.last);
  if (!(options.rise > 0 && options.rise < 1)) fail("rise must be between 0 and 1, but is {}", options.rise);
  return [=](double epochs_done) {
    const double share = epochs_done / epochs;
    if (share < options.rise) return along_cosine(options.first, 1, share / options.rise);
    return along_cosine(1, options.last, (share - options.rise) / (1 - options.rise));
  };
}

double Plateau::factor_after(const std::vector<double>& figures) const {
  if (!(factor > 0 && factor < 1)) fail("the factor of a plateau must be between 0 and 1, but is {}", factor);
  double result = 1;
  double to_beat = HUGE_VAL;
  int64_t bad_epochs = 0;
  for (const double figure : figures) {
    if (figure < to_beat) {
      to_beat = figure - threshold * std::abs(figure);
      bad_epochs = 0;
    } else if (++bad_epochs > patience) {
      result *= factor;
      bad_epochs = 0;
    }
  }
  return result;
}

}  // namespace weft
