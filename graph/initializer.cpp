#include "weft/graph/initializer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <numeric>
#include <string_view>
#include <utility>

#include "weft/tensor/fill.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

using Arguments = std::vector<double>;

struct Request {
  const Initializer& initializer;
  DType dtype;
  const Shape& shape;
  uint64_t seed;
  Device device;

  double argument(size_t index) const { return initializer.arguments[index]; }
  Tensor fill(Fill::Kind kind, double offset, double scale) const {
    return filled(dtype, shape, {kind, offset, scale, seed}, device);
  }
};

struct Fans {
  double in = 1;
  double out = 1;
};

Fans fans_of(const Shape& shape) {
  if (shape.empty() || element_count(shape) == 0) return {};
  if (shape.size() <= 2) return {static_cast<double>(shape.front()), static_cast<double>(shape.back())};
  const auto window = static_cast<double>(element_count({shape.begin() + 2, shape.end()}));
  return {static_cast<double>(shape[1]) * window, static_cast<double>(shape[0]) * window};
}

double glorot_deviation(const Request& request) {
  const Fans fans = fans_of(request.shape);
  return request.argument(0) * std::sqrt(2 / (fans.in + fans.out));
}

double he_deviation(const Request& request) { return request.argument(0) * std::sqrt(2 / fans_of(request.shape).in); }

Tensor make_constant(const Request& request) { return request.fill(Fill::Kind::constant, request.argument(0), 0); }

Tensor make_uniform(const Request& request) {
  return request.fill(Fill::Kind::uniform, request.argument(0), request.argument(1) - request.argument(0));
}

template <Fill::Kind kind>
Tensor make_normal(const Request& request) {
  return request.fill(kind, request.argument(0), request.argument(1));
}

template <double (*deviation)(const Request&)>
Tensor make_scaled_uniform(const Request& request) {
  const double limit = std::sqrt(3.0) * deviation(request);
  return request.fill(Fill::Kind::uniform, -limit, 2 * limit);
}

template <double (*deviation)(const Request&)>
Tensor make_scaled_normal(const Request& request) {
  return request.fill(Fill::Kind::normal, 0, deviation(request));
}

// Modified Gram-Schmidt. From normal draws it makes every orthonormal basis equally likely.
void orthonormalize_rows(double* matrix, int64_t rows, int64_t length) {
  const auto dot = [&](const double* a, const double* b) { return std::transform_reduce(a, a + length, b, 0.0); };
  for (double* row = matrix; row != matrix + rows * length; row += length) {
    for (const double* earlier = matrix; earlier != row; earlier += length) {
      const double overlap = dot(row, earlier);
      for (int64_t i = 0; i < length; ++i) row[i] -= overlap * earlier[i];
    }
    const double norm = std::sqrt(dot(row, row));
    for (int64_t i = 0; i < length; ++i) row[i] /= norm;
  }
}

Tensor make_orthogonal(const Request& request) {
  const int64_t count = element_count(request.shape);
  if (count == 0) return Tensor::empty(request.dtype, request.shape, request.device);
  const int64_t rows = request.shape.empty() ? 1 : request.shape[0];
  const int64_t shorter = std::min(rows, count / rows);
  const int64_t longer = count / shorter;
  Tensor matrix = filled(f64, {shorter, longer}, {Fill::Kind::normal, 0, 1, request.seed});
  auto* elements = matrix.data<double>();
  orthonormalize_rows(elements, shorter, longer);
  for (int64_t i = 0; i < count; ++i) elements[i] *= request.argument(0);
  if (rows != shorter) matrix = matrix.transpose({1, 0});
  return matrix.cast(request.dtype).reshape(request.shape).to(request.device);
}

Tensor make_custom(const Request& request) {
  const Tensor target = Tensor::zeros(request.dtype, request.shape);
  request.initializer.custom(target, request.seed);
  return target.to(request.device);
}

// What an initializer takes.
struct Parameters {
  std::string_view description;
  bool (*accepts)(const Arguments& arguments);
};

constexpr Parameters takes_nothing = {"no arguments", [](const Arguments& given) { return given.empty(); }};
constexpr Parameters takes_value = {"a value", [](const Arguments& given) { return given.size() == 1; }};
constexpr Parameters takes_gain = {"a finite gain",
                                   [](const Arguments& given) { return given.size() == 1 && std::isfinite(given[0]); }};
constexpr Parameters takes_range = {"finite bounds, the lower one first", [](const Arguments& given) {
                                      return given.size() == 2 && std::isfinite(given[1] - given[0]) &&
                                             given[0] <= given[1];
                                    }};
constexpr Parameters takes_moments = {"a finite mean and a deviation that is not negative", [](const Arguments& given) {
                                        return given.size() == 2 && std::isfinite(given[0] + given[1]) && given[1] >= 0;
                                      }};

struct Recipe {
  std::string_view kind;
  Parameters parameters;
  Tensor (*make)(const Request& request);
  bool needs_floats = true;
};

constexpr std::array recipes = {
    Recipe{"constant", takes_value, make_constant, false},
    Recipe{"uniform", takes_range, make_uniform, false},
    Recipe{"normal", takes_moments, make_normal<Fill::Kind::normal>},
    Recipe{"truncated_normal", takes_moments, make_normal<Fill::Kind::truncated_normal>},
    Recipe{"glorot_uniform", takes_gain, make_scaled_uniform<glorot_deviation>},
    Recipe{"glorot_normal", takes_gain, make_scaled_normal<glorot_deviation>},
    Recipe{"he_uniform", takes_gain, make_scaled_uniform<he_deviation>},
    Recipe{"he_normal", takes_gain, make_scaled_normal<he_deviation>},
    Recipe{"orthogonal", takes_gain, make_orthogonal},
    Recipe{"custom", takes_nothing, make_custom, false},
};

const Recipe& checked_recipe(const Initializer& initializer) {
  std::vector<std::string_view> kinds;
  for (const Recipe& recipe : recipes) {
    kinds.push_back(recipe.kind);
    if (recipe.kind != initializer.kind) continue;
    if (!recipe.parameters.accepts(initializer.arguments)) {
      fail("the {} initializer takes {}, but got {}", recipe.kind, recipe.parameters.description,
           initializer.arguments);
    }
    if (recipe.make == make_custom && !initializer.custom) fail("the custom initializer has no function");
    return recipe;
  }
  fail("unknown initializer \"{}\": expected one of {}", initializer.kind, kinds);
}

// A mistake is reported where it is made, not at the first use.
Initializer checked(Initializer initializer) {
  checked_recipe(initializer);
  return initializer;
}

struct SeedSequence {
  std::mutex mutex;
  uint64_t seed = 0;
  uint64_t position = 0;
};

SeedSequence& seed_sequence() {
  static auto* const sequence = new SeedSequence;
  return *sequence;
}

}  // namespace

Tensor Initializer::make(DType dtype, const Shape& shape, uint64_t seed, Device device) const {
  const Recipe& recipe = checked_recipe(*this);
  if (recipe.needs_floats && !is_floating(dtype)) fail("the {} initializer makes floats, not {}", kind, dtype);
  return recipe.make({*this, dtype, shape, seed, device});
}

namespace init {

Initializer constant(double value) { return {"constant", {value}}; }
Initializer zeros() { return constant(0); }
Initializer ones() { return constant(1); }
Initializer uniform(double low, double high) { return checked({"uniform", {low, high}}); }
Initializer normal(double mean, double deviation) { return checked({"normal", {mean, deviation}}); }
Initializer truncated_normal(double mean, double deviation) { return checked({"truncated_normal", {mean, deviation}}); }
Initializer glorot_uniform(double gain) { return checked({"glorot_uniform", {gain}}); }
Initializer glorot_normal(double gain) { return checked({"glorot_normal", {gain}}); }
Initializer he_uniform(double gain) { return checked({"he_uniform", {gain}}); }
Initializer he_normal(double gain) { return checked({"he_normal", {gain}}); }
Initializer orthogonal(double gain) { return checked({"orthogonal", {gain}}); }
Initializer custom(Initializer::Custom fill) { return checked({"custom", {}, std::move(fill)}); }

}  // namespace init

void set_seed(uint64_t seed) {
  SeedSequence& sequence = seed_sequence();
  const std::scoped_lock lock(sequence.mutex);
  sequence.seed = seed;
  sequence.position = 0;
}

uint64_t next_seed() {
  SeedSequence& sequence = seed_sequence();
  const std::scoped_lock lock(sequence.mutex);
  return derive_seed(sequence.seed, sequence.position++);
}

}  // namespace weft
