#include "weft/kernels/reference/control.h"

#include <algorithm>

#include "weft/graph/control_primitives.h"
#include "weft/graph/function.h"
#include "weft/kernels/reference/segments.h"

namespace weft::reference {
namespace {

using Tensors = std::vector<Tensor>;

// Where each step starts among the time-major tokens, and then their count.
std::vector<int64_t> step_starts(const std::vector<int64_t>& offsets) {
  std::vector<int64_t> starts = {0};
  for (int64_t step = 0; starts.back() < offsets.back(); ++step) {
    starts.push_back(starts.back());
    for (size_t i = 0; i + 1 < offsets.size(); ++i) starts.back() += offsets[i + 1] - offsets[i] > step ? 1 : 0;
  }
  return starts;
}

void scan(const Call& call, const BodyRunner& run_body) {
  const Attributes& attributes = call.node.attributes;
  const std::vector<int64_t> offsets = call.inputs[0].to_vector<int64_t>();
  check_offsets(offsets, call.bindings.evaluate(attributes.dims()[0]));
  const std::vector<int64_t> starts = step_starts(offsets);
  const ScanParts<Tensor> given(call.node, std::span(call.inputs).subspan(1));
  for (size_t i = 0; i < given.states.size(); ++i) call.outputs[i].copy_from(given.states[i]);

  for (size_t done = 0; done + 1 < starts.size(); ++done) {
    const size_t step = attributes.integer("reverse") != 0 ? starts.size() - 2 - done : done;
    const int64_t rows = starts[step + 1] - starts[step];
    const auto tokens_of = [&](const Tensor& all) { return all.slice(0, starts[step], starts[step + 1]); };
    Tensors arguments;
    for (const Tensor& sequence : given.sequences) arguments.push_back(tokens_of(sequence));
    for (size_t i = 0; i < given.states.size(); ++i) arguments.push_back(call.outputs[i].slice(0, 0, rows));
    arguments.insert(arguments.end(), given.captured.begin(), given.captured.end());
    Bindings bindings = call.bindings;
    bindings.set(std::string(scan_rows), rows);
    const Tensors results = run_body(attributes.function("body"), arguments, bindings);
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& output = call.outputs[i];
      (i < given.states.size() ? output.slice(0, 0, rows) : tokens_of(output)).copy_from(results[i]);
    }
  }
}

void cond(const Call& call, const BodyRunner& run_body) {
  const Function& branch = call.node.attributes.function(call.inputs[0].item() != 0 ? "then" : "otherwise");
  const Tensors results = run_body(branch, {call.inputs.begin() + 1, call.inputs.end()}, call.bindings);
  for (size_t i = 0; i < results.size(); ++i) call.outputs[i].copy_from(results[i]);
}

void while_loop(const Call& call, const BodyRunner& run_body) {
  Tensors values = call.inputs;  // The condition, the states and the captured values.
  while (values[0].item() != 0) {
    std::ranges::copy(
        run_body(call.node.attributes.function("body"), {values.begin() + 1, values.end()}, call.bindings),
        values.begin());
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) call.outputs[i].copy_from(values[i]);
}

}  // namespace

bool run_control(const Call& call, const BodyRunner& run_body) {
  for (const auto& [op, run] : {std::pair(&op::scan, &scan), {&op::cond, &cond}, {&op::while_loop, &while_loop}}) {
    if (!call.node.is(*op)) continue;
    run(call, run_body);
    return true;
  }
  return false;
}

}  // namespace weft::reference
