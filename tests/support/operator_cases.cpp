#include "weft/tests/support/operator_cases.h"

#include <numeric>
#include <ostream>

#include "weft/tests/support/tensors.h"

namespace weft::test {

const OperatorCases& operator_cases() {
  static const OperatorCases table = [] {
    OperatorCases all;
    for (const auto family :
         {elementwise_cases, view_cases,        source_cases,    indexing_cases,      reduction_cases,
          matmul_cases,      convolution_cases, pooling_cases,   normalization_cases, activation_cases,
          loss_cases,        sorting_cases,     sequence_cases,  new_axis_cases,      scan_cases,
          scan_step_cases,   control_cases,     attention_cases, alignment_cases,     sparse_cases}) {
      for (OperatorCase& entry : family()) all.push_back(std::move(entry));
    }
    return all;
  }();
  return table;
}

std::ostream& operator<<(std::ostream& stream, const OperatorCase& operator_case) {
  return stream << operator_case.name;
}

InputSpec sequences(const Shape& lengths, InputSpec token, std::string axis) {
  token.shape.insert(token.shape.begin(), std::reduce(lengths.begin(), lengths.end()));
  token.lengths = lengths;
  token.axis = std::move(axis);
  return token;
}

Tensor make_input(const InputSpec& spec, DType under_test, uint64_t seed) {
  const DType dtype = spec.dtype.value_or(under_test);
  if (!spec.choices.empty()) {
    std::vector<double> elements(static_cast<size_t>(element_count(spec.shape)));
    for (size_t i = 0; i < elements.size(); ++i) elements[i] = spec.choices[i % spec.choices.size()];
    return Tensor::from(spec.shape, elements).cast(dtype);
  }
  if (spec.dtype || is_floating(dtype)) return random_tensor(dtype, spec.shape, spec.low, spec.high, seed);
  if (dtype == boolean) return random_tensor(dtype, spec.shape, 0, 2, seed);
  // Wide enough for 8-bit arithmetic to wrap. Negative numbers wrap to the top of an unsigned dtype.
  return random_tensor(i64, spec.shape, -100, 100, seed).cast(dtype);
}

}  // namespace weft::test
