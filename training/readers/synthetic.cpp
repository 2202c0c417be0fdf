#include <cmath>

#include "weft/graph/initializer.h"
#include "weft/tensor/philox.h"
#include "weft/tensor/text.h"
#include "weft/training/readers/arrays.h"

namespace weft {
namespace {

Tensor random_labels(const SyntheticOptions& options, uint64_t seed) {
  Tensor labels = Tensor::empty(i64, {options.samples});
  auto* label = labels.data<int64_t>();
  for (int64_t sample = 0; sample < options.samples; ++sample) {
    const uint64_t draw = derive_seed(seed, static_cast<uint64_t>(sample));
    label[sample] = static_cast<int64_t>(draw % static_cast<uint64_t>(options.classes));
  }
  return labels;
}

void add_centres(const LabelledSamples& samples, const SyntheticOptions& options) {
  const int64_t width = element_count(options.shape);
  const Tensor centres = init::normal(0, options.separation).make(f32, {options.classes, width}, options.seed);
  auto* input = samples.inputs.data<float>();
  for (const int64_t label : samples.labels.to_vector<int64_t>()) {
    const float* centre = centres.data<const float>() + label * width;
    input = std::transform(input, input + width, centre, input, std::plus());
  }
}

}  // namespace

LabelledSamples synthetic_samples(const SyntheticOptions& options) {
  if (options.classes < 1) fail("synthetic data needs at least 1 class, but got {}", options.classes);
  if (!std::isfinite(options.separation) || options.separation < 0) {
    fail("the separation of synthetic classes must be at least 0, but is {}", options.separation);
  }
  Shape shape = options.shape;
  shape.insert(shape.begin(), options.samples);
  const uint64_t seed = derive_seed(options.seed, options.split);
  LabelledSamples samples = {.inputs = init::normal().make(f32, shape, derive_seed(seed, 0)),
                             .labels = random_labels(options, derive_seed(seed, 1))};
  if (options.separation > 0) add_centres(samples, options);
  return samples;
}

}  // namespace weft
