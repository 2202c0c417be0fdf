#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "weft/tensor/tensor.h"

namespace weft {

// A recipe for the first value of a Parameter or Constant. It runs once, on first use, when the shape is known.
struct Initializer {
  // Fills a dense host tensor, drawing any randomness from the seed.
  using Custom = std::function<void(const Tensor& target, uint64_t seed)>;

  std::string kind;  // The name of the function in `init` that made it.
  std::vector<double> arguments;
  Custom custom;

  // An unknown kind or wrong arguments are an error.
  Tensor make(DType dtype, const Shape& shape, uint64_t seed, Device device = {}) const;
};

// Fans follow Weft's weight layouts: a matrix is [in, out], and a convolution's weight [out, in, window...]. Arguments
// out of their range are errors at once. Of the random ones only `uniform` gives integers: the others fail when run.
namespace init {

// The same number everywhere.
Initializer constant(double value);
Initializer zeros();
Initializer ones();
// Independent random numbers.
Initializer uniform(double low, double high);
Initializer normal(double mean = 0, double deviation = 1);
// A normal distribution cut two deviations from its mean.
Initializer truncated_normal(double mean = 0, double deviation = 1);
// Variance gain^2 * 2 / (fan in + fan out).
Initializer glorot_uniform(double gain = 1);
Initializer glorot_normal(double gain = 1);
// Variance gain^2 * 2 / fan in.
Initializer he_uniform(double gain = 1);
Initializer he_normal(double gain = 1);
// As a matrix [first axis, the rest], orthonormal along its shorter side, times `gain`.
Initializer orthogonal(double gain = 1);
// A file cannot hold code, so saving a model runs its custom initializers.
Initializer custom(Initializer::Custom fill);

}  // namespace init

// Each Parameter, layer and random operator takes its own seed when it is made: the next of a process-wide sequence,
// which `set_seed` restarts. Until then the seed is 0.
void set_seed(uint64_t seed);
uint64_t next_seed();

}  // namespace weft
