// The `lower_loop` of call.h. CNTK has no loop operator: a loop is a cycle through PastValue or FutureValue.

#include <algorithm>
#include <optional>
#include <set>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/scan.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/time_major_scan.h"
#include "weft/serialization/cntk/call.h"

namespace weft::cntk {
namespace {

// A delay keeps a state for each step that it reaches back.
constexpr int64_t max_offset = 1024;
constexpr int max_inference_passes = 64;
// A product, a bias and a slice.
constexpr size_t max_projection_length = 3;

using Scope = std::map<Source, Samples>;

struct Delay {
  size_t vertex = 0;
  Source input;
  int64_t offset = 1;
  Samples initial;
  std::optional<Type> sample;
};

Samples stand_in(const Type& sample) {
  return {placeholder({}, {sample.dtype, joined({scan_row_count()}, sample.dims)}), true};
}

class Loop {
 public:
  Loop(Lowering& lowering, const Component& cycle)
      : lowering_(lowering), cycle_(cycle.begin(), cycle.end()), members_(cycle_) {
    for (const size_t index : cycle) {
      for (const Source& input : vertex(index).inputs) {
        if (!is_delay(vertex(index)) && !members_.contains(input.vertex)) adopt_projection(input);
      }
    }
    order_step(cycle);
    collect_operands();
    infer_states();
  }

  Scope lower_to_scan(const std::function<bool(const Source&)>& is_read) {
    Variables inputs;
    for (const Source& source : by_step_) inputs.push_back(lowering_.values.at(source).laid_over(layout_).data);
    Variables initial_states;
    for (const Delay& delay : delays_) {
      naming_vertex(vertex(delay.vertex), [&] {
        const Variable state =
            broadcast(cast(delay.initial.at_rank(delay.sample->dims.size()).data, delay.sample->dtype),
                      joined({Segmentation(layout_.data).batch()}, delay.sample->dims));
        initial_states.insert(initial_states.end(), delay.offset, state);
      });
    }
    std::vector<Source> read;
    const auto step = [&](const Variables& rows, const Variables& states) {
      const Scope scope = lower_step(rows, states);
      ScanResult result = {.states = next_states(scope, states)};
      for (const auto& [source, value] : scope) {
        if (!cycle_.contains(source.vertex) || !is_read(source)) continue;
        read.push_back(source);
        result.outputs.push_back(value.data);
      }
      return result;
    };
    const bool is_reverse = vertex(delays_[0].vertex).op == "FutureValue";
    const Variables outputs = scan(inputs, initial_states, step, {.reverse = is_reverse}).outputs;
    Scope values;
    for (size_t i = 0; i < read.size(); ++i) values[read[i]] = {outputs[i], true};
    return values;
  }

 private:
  const Vertex& vertex(size_t index) const { return lowering_.network.vertices[index]; }

  // A cell's product with its input lies outside the cycle. From inside the step, the scan moves it out again, but to
  // behind its reordering of the tokens, which then copies the narrow input and not the wide product.
  void adopt_projection(Source source) {
    std::vector<size_t> chain;
    while (chain.size() < max_projection_length && !lowering_.network.names.contains(source)) {
      const Vertex& function = vertex(source.vertex);
      if (function.op != "Slice" && function.op != "Plus" && function.op != "Times") return;
      std::vector<Source> varying = function.inputs;
      std::erase_if(varying, [&](const Source& input) { return !lowering_.values.at(input).has_rows; });
      if (varying.size() != 1 || !lowering_.values.at(source).is_sequence()) return;
      chain.push_back(source.vertex);
      if (function.op == "Times") {
        const Samples& x = lowering_.values.at(varying[0]);
        const Dim growth = element_count(lowering_.values.at(source).sample_dims()) - element_count(x.sample_dims());
        if (growth.known().value_or(0) > 0 && !lowering_.notes.one_hot_indices.contains(unnamed(x.data))) {
          members_.insert(chain.begin(), chain.end());
        }
        return;
      }
      source = varying[0];
    }
  }

  // Within a step, a delay needs nothing.
  void order_step(const Component& cycle) {
    const auto needs = [&](size_t index) {
      std::vector<size_t> needed;
      for (const Source& input : vertex(index).inputs) {
        if (!is_delay(vertex(index)) && members_.contains(input.vertex)) needed.push_back(input.vertex);
      }
      return needed;
    };
    for (const Component& component : components(cycle, needs)) {
      const size_t index = component[0];
      naming_vertex(vertex(index), [&] {
        if (component.size() > 1 || std::ranges::count(needs(index), index) != 0) {
          fail("it lies on a cycle with no PastValue or FutureValue");
        }
        if (is_delay(vertex(index))) {
          add_delay(index);
        } else {
          step_.push_back(index);
        }
      });
    }
  }

  void add_delay(size_t index) {
    const Vertex& delay = vertex(index);
    const int64_t offset = (*delay.item)["offset"].integer();
    if (offset < 1 || offset > max_offset)
      fail("expected an offset of 1 to {} in a loop, but got {}", max_offset, offset);
    if (cycle_.contains(delay.inputs[1].vertex)) fail("its initial state depends on its own loop");
    if (!delays_.empty() && vertex(delays_[0].vertex).op != delay.op) fail("its loop runs in both directions");
    delays_.push_back({index, delay.inputs[0], offset, boundary_of(delay, lowering_.values.at(delay.inputs[1]))});
  }

  // The step takes a row of each operand with dynamic axes, and the others whole.
  void collect_operands() {
    for (const size_t index : step_) {
      for (const Source& input : vertex(index).inputs) {
        if (members_.contains(input.vertex)) continue;
        const Samples& value = lowering_.values.at(input);
        (value.has_rows ? by_step_ : whole_).insert(input);
        // What is laid over the loop's axis may come from another.
        const bool is_laid_over = vertex(index).op == "ReconcileDynamicAxis" && input == vertex(index).inputs[0];
        if (value.is_sequence() && (!layout_.data || !is_laid_over)) layout_ = value;
      }
    }
    naming_vertex(vertex(delays_[0].vertex), [&] {
      if (!layout_.data) fail("its loop reads no sequence, which would give the number of steps");
    });
  }

  Scope outer_scope(const Variables& rows) const {
    Scope scope;
    for (const Source& source : whole_) scope[source] = lowering_.values.at(source);
    auto row = rows.begin();
    for (const Source& source : by_step_) scope[source] = {*row++, true};
    return scope;
  }

  // Whether all its operands were there.
  bool lower_in(Scope& scope, size_t index) {
    Results operands;
    for (const Source& input : vertex(index).inputs) {
      if (!scope.contains(input)) return false;
      operands.push_back(scope[input]);
    }
    const Results results = lower(lowering_, vertex(index), operands);
    for (size_t i = 0; i < results.size(); ++i) scope[{index, i}] = results[i];
    return true;
  }

  // The states of a delay run from the oldest to the newest.
  Scope lower_step(const Variables& rows, const Variables& states) {
    Scope scope = outer_scope(rows);
    auto oldest = states.begin();
    for (const Delay& delay : delays_) {
      scope[{delay.vertex}] = {*oldest, true};
      oldest += delay.offset;
    }
    for (const size_t index : step_) lower_in(scope, index);
    return scope;
  }

  Variables next_states(const Scope& scope, const Variables& states) const {
    Variables next;
    for (const Delay& delay : delays_) {
      const auto oldest = states.begin() + std::ssize(next);
      next.insert(next.end(), oldest + 1, oldest + delay.offset);
      naming_vertex(vertex(delay.vertex), [&] {
        const Samples newest = scope.at(delay.input).at_rank(delay.sample->dims.size());
        next.push_back(broadcast(newest.data, oldest->dims()));
      });
    }
    return next;
  }

  std::optional<Type> recorded_sample(const Source& source) const {
    const auto sizes = lowering_.network.shapes.find(source);
    if (sizes == lowering_.network.shapes.end()) return std::nullopt;
    const Dims dims(sizes->second.rbegin(), sizes->second.rend());
    if (std::ranges::any_of(dims, is_negative)) return std::nullopt;
    return Type{layout_.data.dtype(), dims};
  }

  // An error that no guess caused comes up again in the step.
  bool tries_lowering_in(Scope& scope, size_t index) {
    try {
      return lower_in(scope, index);
    } catch (const Error&) {
      return false;
    }
  }

  // While a state's shape is open, a function has the shape that the file records, or that of its other operands.
  void guess(Scope& scope, size_t index) {
    if (tries_lowering_in(scope, index)) return;
    std::optional<Type> sample = recorded_sample({index});
    const bool is_like_operands = !sample && find_operator(vertex(index).op)->is_elementwise;
    for (const Source& input : vertex(index).inputs) {
      if (!is_like_operands || !scope.contains(input)) continue;
      const Samples& operand = scope[input];
      if (!sample || operand.rank() > sample->dims.size() || is_one(element_count(sample->dims))) {
        sample = {operand.data.dtype(), operand.sample_dims()};
      }
    }
    if (sample) scope[{index}] = stand_in(*sample);
  }

  // Whether any state's type changed.
  bool refine_states() {
    Variables rows;
    for (const Source& source : by_step_) {
      const Samples& value = lowering_.values.at(source);
      rows.push_back(stand_in({value.data.dtype(), value.sample_dims()}).data);
    }
    Scope scope = outer_scope(rows);
    for (const Delay& delay : delays_) {
      if (delay.sample) scope[{delay.vertex}] = stand_in(*delay.sample);
    }
    for (const size_t index : step_) guess(scope, index);
    bool changed = false;
    for (Delay& delay : delays_) {
      if (!scope.contains(delay.input)) continue;
      const Samples& next = scope[delay.input];
      naming_vertex(vertex(delay.vertex), [&] {
        const Type sample = {next.data.dtype(), broadcast_dims(next.sample_dims(), delay.initial.sample_dims())};
        changed = changed || delay.sample != sample;
        delay.sample = sample;
      });
    }
    return changed;
  }

  // An initial state is most often a scalar, so the states' shapes are found by trying the step until they stay.
  void infer_states() {
    for (Delay& delay : delays_) {
      delay.sample = recorded_sample({delay.vertex});
      if (!delay.sample) delay.sample = recorded_sample(delay.input);
    }
    for (int pass = 0; pass < max_inference_passes; ++pass) {
      if (refine_states()) continue;
      const auto open = std::ranges::find_if(delays_, [](const Delay& delay) { return !delay.sample; });
      if (open == delays_.end()) return;
      open->sample = {layout_.data.dtype(), open->initial.sample_dims()};
    }
    naming_vertex(vertex(delays_[0].vertex), [] { fail("the shapes of its loop's states do not settle"); });
  }

  Lowering& lowering_;
  std::set<size_t> cycle_;
  std::set<size_t> members_;  // Also the projections that the step adopts.
  std::vector<Delay> delays_;
  std::vector<size_t> step_;  // The other members, in order.
  std::set<Source> by_step_;
  std::set<Source> whole_;
  Samples layout_;  // A value on the loop's sequence axis.
};

}  // namespace

Scope lower_loop(Lowering& lowering, const Component& cycle, const std::function<bool(const Source&)>& is_read) {
  return Loop(lowering, cycle).lower_to_scan(is_read);
}

}  // namespace weft::cntk
