#pragma once

// The table of operator cases. It drives the comparison of each backend with the reference, and the finite-difference
// check of each gradient. To cover a new operator, add a line to the file of its family.

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "weft/graph/function.h"

namespace weft::test {

using DTypes = std::vector<DType>;

inline const DTypes wide_floats = {f32, f64};
inline const DTypes all_floats = {f32, f64, f16, bf16};
inline const DTypes all_numbers = {f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64};
// One dtype of each size and kind.
inline const DTypes some_numbers = {f32, f64, bf16, i64, u8};

// Enough elements to be split among threads, and no multiple of a vector or a tile.
inline constexpr int64_t large = 140'003;

struct InputSpec {
  Shape shape;
  // Elements are uniform in this range. Where the dtype under test is an integer or bool, it sets the range instead.
  double low = -2;
  double high = 2;
  std::optional<DType> dtype;   // By default the one under test.
  std::vector<double> choices;  // If given, the elements are these in turn, and over again.
  // If given, the input is sequences of these lengths, and `shape` is that of their packed tokens.
  std::optional<Shape> lengths;
  std::string axis = "time";
  bool is_per_sequence = false;  // Whether the first axis is the symbol "batch".
};

// Sequences whose tokens are each like `token`.
InputSpec sequences(const Shape& lengths, InputSpec token, std::string axis = "time");
inline InputSpec per_sequence(InputSpec spec) {
  spec.is_per_sequence = true;
  return spec;
}

inline InputSpec indices(Shape shape, int64_t count, DType dtype = i64) {
  return {std::move(shape), 0, static_cast<double>(count), dtype};
}
inline InputSpec mask(Shape shape) { return indices(std::move(shape), 2, boolean); }
inline InputSpec positive(Shape shape) { return {std::move(shape), 0.5, 2}; }
inline InputSpec tied(Shape shape) { return {.shape = std::move(shape), .choices = {1, 0, 1, -1, 1, 1, 0}}; }

// A function from the inputs to one Variable or several.
class Builder {
 public:
  template <class Build>
  Builder(const Build& build) {
    using Pointer = std::invoke_result_t<Build, const Variables&> (*)(const Variables&);
    // Lambdas that capture nothing then share one std::function, which saves most of the time to compile the table.
    assign<std::conditional_t<std::is_convertible_v<Build, Pointer>, Pointer, Build>>(build);
  }

  Variables operator()(const Variables& inputs) const { return build_(inputs); }

 private:
  template <class Build>
  void assign(const Build& build) {
    build_ = [build](const Variables& inputs) { return Variables{build(inputs)}; };
  }

  std::function<Variables(const Variables&)> build_;
};

enum class Gradients : uint8_t {
  smooth,    // Checked by finite differences, and compared with the reference.
  compared,  // Only compared: there are ties or infinities, or the gradient is not the derivative.
  none,
};

// What must become of NaN and infinity in the inputs.
enum class NonFinite : uint8_t {
  exact,  // The same values and gradients as the reference has.
  alike,  // Values that are not finite in the same places; which kind depends on the order of the arithmetic.
  unspecified,
};

struct Expectations {
  DTypes dtypes = wide_floats;
  Gradients gradients = Gradients::smooth;
  NonFinite non_finite = NonFinite::exact;
  bool is_one_rounding = false;  // Whether each value must be within a few units in its own last place.
  Mode mode = Mode::evaluation;
};

struct OperatorCase {
  std::string name;
  std::vector<InputSpec> inputs;
  Builder build;
  Expectations expect;
};

using OperatorCases = std::vector<OperatorCase>;

const OperatorCases& operator_cases();

// The families.
OperatorCases elementwise_cases();
OperatorCases view_cases();
OperatorCases source_cases();
OperatorCases indexing_cases();
OperatorCases reduction_cases();
OperatorCases matmul_cases();
OperatorCases convolution_cases();
OperatorCases pooling_cases();
OperatorCases normalization_cases();
OperatorCases activation_cases();
OperatorCases loss_cases();
OperatorCases sorting_cases();
OperatorCases sequence_cases();
OperatorCases new_axis_cases();
OperatorCases scan_cases();
OperatorCases scan_step_cases();
OperatorCases control_cases();
OperatorCases attention_cases();
OperatorCases alignment_cases();
OperatorCases sparse_cases();

// The name, for `testing::PrintToStringParamName`.
std::ostream& operator<<(std::ostream& stream, const OperatorCase& operator_case);

// The same numbers in every run.
Tensor make_input(const InputSpec& spec, DType under_test, uint64_t seed);

}  // namespace weft::test
