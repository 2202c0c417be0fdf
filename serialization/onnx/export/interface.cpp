// The inputs and outputs of the ONNX graph: the Function's own in their order, and then the lengths of its sequences.

#include <algorithm>

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/bodies.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/passes/specialize.h"
#include "weft/graph/symbol.h"
#include "weft/serialization/onnx/export/emitter.h"
#include "weft/serialization/onnx/export/padding.h"
#include "weft/serialization/onnx/export/translations.h"
#include "weft/tensor/text.h"

namespace weft::onnx_export {
namespace {

// A sequence axis of the inputs. Its own symbol still counts the tokens.
struct Axis {
  Dim tokens;
  Dim time;
  Variable lengths;
  Variable offsets;
};

Axis axis_of(const Variable& first, const std::string& name) {
  const Dim time = Dim::symbol(text("{}#padded", first.dim(0)));
  const Variable lengths = input(name + "_lengths", {i64, {Dim::symbol(batch_symbol)}});
  return {first.dim(0), time, lengths, offsets_of(provided(lengths <= size_value(time), lengths, {}))};
}

std::string name_or(const Variables& variables, size_t index, std::string_view fallback) {
  if (!variables[index].name().empty()) return variables[index].name();
  return variables.size() == 1 ? std::string(fallback) : text("{}_{}", fallback, index);
}

class Interface {
 public:
  explicit Interface(const Function& function) {
    for (size_t i = 0; i < function.inputs().size(); ++i) {
      add_input(function.inputs()[i], name_or(function.inputs(), i, "input"));
    }
    for (const Axis& axis : axes_) inputs.emplace_back(axis.lengths.name(), axis.lengths);
    Ends lengths;
    for (size_t i = 0; i < function.outputs().size(); ++i) {
      const Variable& output = function.outputs()[i];
      auto& [name, padded] = outputs.emplace_back(name_or(function.outputs(), i, "output"), output);
      if (!is_sequence(output)) continue;
      const Axis* axis = find_axis(output.dim(0));
      const Padding padding = Padding::by_sequence(find_offsets(output), output.dim(0),
                                                   axis != nullptr ? std::optional(axis->time) : std::nullopt);
      padded = padding.padded(output);
      if (axis == nullptr) lengths.emplace_back(name + "_lengths", padding.lengths());
    }
    outputs.insert(outputs.end(), lengths.begin(), lengths.end());
  }

  // Its outputs are the packed inputs, which give the token counts, and then `outputs`.
  Graph graph() const {
    Graph graph;
    for (const auto& [original, tokens] : packed_) graph.outputs.push_back(tokens);
    for (const auto& [name, output] : outputs) graph.outputs.push_back(output);
    const auto from_padded = [&](const auto& node, const Variables&) -> std::optional<Variables> {
      for (const auto& [original, tokens] : packed_) {
        if (original == Variable(node)) return Variables{tokens};
      }
      if (!node->is(op::offsets)) return std::nullopt;
      const Axis* axis = find_axis(node->attributes.dims()[0]);
      if (axis == nullptr) fail("no input has the sequence axis {}", node->attributes.dims()[0]);
      return Variables{axis->offsets};
    };
    return rewrite(specialize(graph, Mode::evaluation), from_padded);
  }

  // As the file declares it. Only sizes that follow from the inputs' shapes have names.
  Type declared(Type type) const {
    Bindings names;
    for (const Axis& axis : axes_) names.set(to_string(axis.time), Dim::symbol(to_string(axis.tokens)));
    const auto is_nameless = [&](const auto& symbol) {
      const bool is_decided_by_data = symbol->name.find('#') != std::string::npos && !names.find(symbol->name);
      return is_decided_by_data || find_axis(Dim::symbol(symbol->name)) != nullptr;
    };
    for (Dim& dim : type.dims) {
      dim = std::ranges::any_of(free_symbols(dim), is_nameless) ? Dim::open() : names.substitute(dim);
    }
    return type;
  }

  using Ends = std::vector<std::pair<std::string, Variable>>;
  Ends inputs;
  Ends outputs;

 private:
  const Axis* find_axis(const Dim& tokens) const {
    const auto found = std::ranges::find(axes_, tokens, &Axis::tokens);
    return found == axes_.end() ? nullptr : &*found;
  }

  void add_input(const Variable& x, const std::string& name) {
    Variable& given = inputs.emplace_back(name, x).second;
    if (!is_sequence(x)) return;
    if (find_axis(x.dim(0)) == nullptr) axes_.push_back(axis_of(x, name));
    const Axis& axis = *find_axis(x.dim(0));
    const Padding padding = Padding::by_sequence(axis.offsets, axis.tokens, axis.time);
    given = input(name, {x.dtype(), joined(padding.dims(), dims_between(x.dims(), 1, x.rank()))});
    packed_.emplace_back(x, padding.packed(given));
  }

  std::vector<Axis> axes_;
  Replacements packed_;
};

}  // namespace

OnnxModel to_onnx(const Function& function) {
  if (function.outputs().empty()) fail("an ONNX model needs an output, but the Function has none");
  const Interface ends(function);
  Builder builder;
  lowering::Unsupported unsupported;
  Emitter emitter(builder, unsupported);
  builder.open();

  OnnxGraph graph = {.name = "model"};
  std::unordered_map<Variable, ValueId> inputs;
  for (const auto& [name, input] : ends.inputs) {
    graph.inputs.push_back({inputs[input] = builder.value(name), ends.declared(input.type())});
    emitter.bind(input, inputs[input]);
  }
  const Variables roots = lowered(ends.graph()).outputs;
  const auto first_output = roots.end() - std::ssize(ends.outputs);
  for (const auto& [name, output] : ends.outputs) {
    // An input that passes through under its own name stays one value.
    const auto same = inputs.find(first_output[std::ssize(graph.outputs)]);
    const bool passes = same != inputs.end() && same->first.name() == name;
    graph.outputs.push_back({passes ? same->second : builder.value(name), ends.declared(output.type())});
    if (passes) inputs.erase(same);
  }
  emitter.emit({roots.begin(), first_output});
  const ValueIds results = emitter.emit({first_output, roots.end()});
  unsupported.refuse();
  return builder.finish(builder.close(std::move(graph), results));
}

}  // namespace weft::onnx_export
