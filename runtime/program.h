#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/graph/function.h"
#include "weft/tensor/device.h"
#include "weft/tensor/dtype.h"

namespace weft {

struct Compiled;

struct CompileOptions {
  Device device;
  Mode mode = Mode::evaluation;
  // Parameters to set at the end of each run. Every next value is computed from the old values.
  std::vector<Update> updates;
  // False leaves out each pass that only adds speed.
  bool optimize = true;
  // If set, the graph is verified after each pass, and this is given the pass's name and the graph as text.
  std::function<void(std::string_view pass, const std::string& graph)> trace;
  // With `bf16` or `f16`, float32 matmuls and convolutions may round their operands and results to that type. Their
  // sums, the Parameters and all else stay in float32. It changes nothing unless `can_compute_in(device, precision)`.
  DType precision = f32;
};

// Whether the device has arithmetic for that `precision`. One other than `f32`, `bf16` and `f16` is an error.
bool can_compute_in(Device device, DType precision);

// A compiled Function, for every value of its symbolic dimensions. It is immutable, and threads may share it.
class Program {
 public:
  // A Placeholder that is not an input, or a Parameter with a dimension still open, is an error.
  explicit Program(const Function& function, const CompileOptions& options = {});

  // What it was compiled from, and for.
  const Function& function() const;
  Device device() const;
  // For Weft's own use: the type is not in the installed headers.
  const Compiled& compiled() const { return *compiled_; }

 private:
  std::shared_ptr<const Compiled> compiled_;
};

// The steps of the plan, one a line.
std::string to_string(const Program& program);

}  // namespace weft
