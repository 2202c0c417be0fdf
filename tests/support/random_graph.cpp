#include "weft/tests/support/random_graph.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/convolution.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/pooling.h"
#include "weft/graph/ops/reductions.h"
#include "weft/kernels/reference/reference.h"
#include "weft/tensor/philox.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

constexpr int64_t largest_batch = 11;
constexpr int64_t most_elements = 12'000;

Shape shape_at(const Dims& dims, int64_t batch) {
  Bindings sizes;
  sizes.set("batch", batch);
  return sizes.evaluate(dims);
}

bool broadcasts_to(const Dims& from, const Dims& to) {
  return from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(),
                                                [](const Dim& a, const Dim& b) { return a == 1 || a == b; });
}

// Each draw is a statement of its own, so that a seed gives the same graph whatever order a compiler gives arguments.
class Generator {
 public:
  Generator(uint64_t seed, DType dtype) : seed_(seed), dtype_(dtype) {}

  RandomGraph generate() {
    const Dims image = {"batch", size(), 3 + below(5), size()};
    const Variables inputs = {input("image", {dtype_, image}), input("rows", {dtype_, {"batch", image[3]}}),
                              input("plane", {dtype_, {image[2], image[3]}})};
    pool_ = inputs;
    for (int twin = 0; twin < 2; ++twin) pool_.push_back(new_parameter({image[3], image[3]}));
    std::rotate(pool_.begin(), pool_.begin() + 3, pool_.end());
    for (int64_t steps = 4 + below(24); steps > 0; --steps) grow();

    Variables outputs = {pool_.back()};
    for (int64_t count = below(4); count > 0; --count) outputs.push_back(any_of(pool_));
    Variables slopes;
    if (below(3) > 0) {
      Variables xs = parameters_;
      xs.push_back(any_of(inputs));
      const Variable other = any_of(pool_);
      slopes = gradients(sum(sin(pool_.back())) + sum(sin(other)), xs);
      outputs.push_back(slopes.back());
    }
    return {Function(inputs, outputs), updates(slopes)};
  }

 private:
  uint64_t draw() { return derive_seed(seed_, draws_++); }
  int64_t below(int64_t limit) { return static_cast<int64_t>(draw() % static_cast<uint64_t>(limit)); }
  int64_t size() { return std::array{1, 2, 3, 4, 5, 8, 17}.at(below(7)); }
  int64_t axis_of(const Variable& x) { return below(std::ssize(x.dims())); }
  Variable any_of(const Variables& variables) { return variables[below(std::ssize(variables))]; }

  // A value that fits, or else `fallback`.
  template <class Fits>
  Variable partner(const Fits& fits, const Variable& fallback) {
    Variables candidates = pool_;
    std::erase_if(candidates, [&](const Variable& candidate) { return !fits(candidate.dims()); });
    return candidates.empty() ? fallback : any_of(candidates);
  }

  Variable new_parameter(const Dims& dims, double limit = 1) {
    const Tensor value = random_tensor(dtype_, shape_at(dims, 0), -limit, limit, draw());
    return parameters_.emplace_back(parameter(text("p{}", parameters_.size()), value));
  }

  Variable weight(const Dims& dims, int64_t terms) {
    const double limit = 1.5 / std::sqrt(static_cast<double>(terms));
    if (below(3) > 0) return new_parameter(dims, limit);
    return constant(random_tensor(dtype_, shape_at(dims, 0), -limit, limit, draw()));
  }

  // Half the steps continue from the newest value, which makes chains; the others share earlier values.
  void grow() {
    using Step = Variable (Generator::*)(const Variable&);
    constexpr std::array<Step, 10> steps = {
        &Generator::unary, &Generator::unary,   &Generator::binary, &Generator::binary,  &Generator::view,
        &Generator::view,  &Generator::reduced, &Generator::joined, &Generator::product, &Generator::windowed};
    const Variable x = below(2) == 0 ? pool_.back() : any_of(pool_);
    const Step step = x.rank() == 0 ? &Generator::binary : steps.at(below(steps.size()));
    const Variable y = (this->*step)(x);
    if (y.rank() <= 5 && element_count(shape_at(y.dims(), largest_batch)) <= most_elements) pool_.push_back(y);
  }

  Variable unary(const Variable& x) {
    switch (below(8)) {
      case 0: return relu(x);
      case 1: return tanh(x);
      case 2: return sigmoid(x);
      case 3: return -x;
      case 4: return x * 0.5 + 0.25;
      case 5: return sqrt(square(x) + 1);
      case 6: return x.dims().back().known() ? softmax(x) : x * 1;
      default: return sin(x) * sin(x);
    }
  }

  // The odd offsets keep equal values, which rounding could order either way, off the kinks.
  Variable binary(const Variable& x) {
    const Variable y =
        partner([&](const Dims& dims) { return broadcasts_to(dims, x.dims()) || broadcasts_to(x.dims(), dims); }, x);
    switch (below(6)) {
      case 0: return x + y;
      case 1: return y - x * 0.75;
      case 2: return x * tanh(y);
      case 3: return x / (square(y) + 1);
      case 4: return maximum(x, y + 0.137);
      default: return where(y > 0.291, x, y * 0.5);
    }
  }

  Variable view(const Variable& x) {
    const int64_t axis = axis_of(x);
    const int64_t length = x.dim(axis).known().value_or(0);
    const int64_t begin = below(std::max<int64_t>(length, 1));
    switch (below(7)) {
      case 0:
      case 1: return move_axis(x, axis, axis_of(x));
      case 2: return flip(x, axis);
      case 3: return length > 0 ? slice(x, axis, begin, length, 1 + below(2)) : x;
      case 4: return flatten(x, axis);
      case 5: return length > 0 && length % 2 == 0 ? chunk(x, 2, axis)[begin % 2] : unsqueeze(x, axis);
      default: break;
    }
    Dims dims = x.dims();
    dims.insert(dims.begin() + axis, 3);
    return broadcast(unsqueeze(x, axis), dims);
  }

  Variable reduced(const Variable& x) {
    Axes axes = {axis_of(x)};
    if (const int64_t second = axis_of(x); second != axes[0] && below(2) == 0) axes.push_back(second);
    const bool keep_dims = below(2) == 0;
    // An empty batch has a sum, but no mean and no maximum.
    if (!std::ranges::all_of(axes, [&](int64_t axis) { return x.dim(axis).known().has_value(); })) {
      return tanh(sum(x, axes, keep_dims) * 0.125);
    }
    return below(3) == 0 ? max(x, axes, keep_dims) : mean(x, axes, keep_dims);
  }

  Variable joined(const Variable& x) {
    const int64_t axis = axis_of(x);
    const auto fits = [&](Dims dims) {
      if (dims.size() == x.rank()) dims[axis] = x.dim(axis);
      return dims == x.dims();
    };
    Variables parts = {x};
    for (int64_t count = 1 + below(2); count > 0; --count) parts.push_back(partner(fits, x));
    if (below(2) == 0) std::ranges::reverse(parts);
    return concat(parts, axis);
  }

  Variable product(const Variable& x) {
    const std::optional<int64_t> terms = x.dims().back().known();
    if (!terms || below(4) == 0) {
      const Variable y = partner([&](const Dims& dims) { return dims.size() == 2 && dims[1] == x.dims().back(); }, {});
      return y ? tanh(matmul(x, transpose(y)) * 0.125) : x;
    }
    const int64_t width = size();
    Variable y = matmul(x, weight({*terms, width}, *terms));
    if (below(2) == 0) y = y + weight({width}, 4);
    return below(2) == 0 ? relu(y) : y;
  }

  Variable windowed(const Variable& fallback) {
    const auto is_image = [](const Dims& dims) {
      return dims.size() >= 3 &&
             std::all_of(dims.begin() + 1, dims.end(), [](const Dim& dim) { return dim.known().has_value(); });
    };
    const Variable x = is_image(fallback.dims()) ? fallback : partner(is_image, fallback);
    const int64_t window = 1 + below(3);
    const int64_t stride = 1 + below(2);
    if (below(4) == 0) {
      const PoolOptions options = {.stride = stride, .padding = window / 2};
      return below(2) == 0 ? max_pool(x, window, options) : average_pool(x, window, options);
    }
    const int64_t in = x.dim(1).value();
    const int64_t groups = below(4) == 0 ? in : 1;
    Dims dims = {groups > 1 ? in : size(), in / groups};
    dims.resize(x.rank(), window);
    const Variable filters = weight(dims, element_count(dims).value() / dims[0].value());
    const Variable bias = below(2) == 0 ? weight({dims[0]}, 4) : Variable();
    const Variable y = conv(x, filters, bias, {.stride = stride, .padding = window / 2, .groups = groups});
    return below(2) == 0 ? relu(y) : y;
  }

  // The first two Parameters are square and of one size, so either can become the other, or a view of itself.
  std::vector<Update> updates(const Variables& slopes) {
    const Variable& a = parameters_[0];
    const Variable& b = parameters_[1];
    const std::array<std::vector<Update>, 6> choices = {{{},
                                                         {{a, b}, {b, a}},
                                                         {{a, transpose(a)}, {b, a}},
                                                         {{a, a * 0.5 + flip(b, 0)}, {b, b * 0.5 - transpose(a)}},
                                                         {{a, tanh(matmul(a, b))}, {b, tanh(matmul(a, b))}},
                                                         {{a, a}, {b, b - mean(b, {0})}}}};
    std::vector<Update> result = choices.at(below(choices.size()));
    for (size_t i = 2; i + 1 < slopes.size(); ++i) {
      if (below(4) > 0) result.push_back({parameters_[i], parameters_[i] - 0.01 * slopes[i]});
    }
    return result;
  }

  uint64_t seed_;
  DType dtype_;
  uint64_t draws_ = 0;
  Variables pool_;
  Variables parameters_;
};

// Rounding errors grow through some thirty operators and their gradients. A wrong element is off by about 1.
testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected) {
  const double error = 1024 * epsilon_of(expected.dtype());
  return is_close(actual, expected, {error, error * (1 + typical_magnitude(expected))});
}

}  // namespace

RandomGraph random_graph(uint64_t seed, DType dtype) { return Generator(seed, dtype).generate(); }

void expect_random_graph_matches_reference(uint64_t seed, DType dtype, CompileOptions compile,
                                           const ExecutorOptions& execute) {
  SCOPED_TRACE(text("random graph {} in {}", seed, dtype));
  const auto [function, updates] = random_graph(seed, dtype);
  compile.updates = updates;
  Executor executor(Program(function, compile), execute);
  Variables roots = function.outputs();
  for (const Update& update : updates) roots.push_back(update.next);

  // Results are compared after the last run, which also shows that later runs leave them alone.
  struct Run {
    int64_t batch = 0;
    Values results;
    std::vector<Tensor> expected;
  };
  std::vector<Run> runs;
  for (const int64_t batch : std::array<int64_t, 6>{3, 1, largest_batch, 0, 3, 3}) {
    Values inputs;
    reference::Feeds feeds;
    for (const Variable& input : function.inputs()) {
      const Tensor value = random_tensor(dtype, shape_at(input.dims(), batch), -1, 1, 8 * runs.size() + inputs.size());
      inputs.emplace_back(runs.size() == 4 ? scattered(value, compile.device) : value.clone());
      feeds.emplace_back(input, value);
    }
    Run& run = runs.emplace_back(Run{.batch = batch, .expected = reference::evaluate(roots, feeds)});
    run.results = executor.run(inputs);
    for (const Update& update : updates) run.results.emplace_back(update.state.value().clone());
  }
  for (const Run& run : runs) {
    ASSERT_EQ(run.results.size(), roots.size());
    for (size_t i = 0; i < roots.size(); ++i) {
      ASSERT_TRUE(agrees(run.results[i].data(), run.expected[i]))
          << text("result {} of {} outputs and {} updates, with a batch of {}", i, function.outputs().size(),
                  updates.size(), run.batch);
    }
  }
}

}  // namespace weft::test
