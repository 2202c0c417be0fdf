#include "weft/serialization/cntk/inputs.h"

#include <algorithm>

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/sparse.h"
#include "weft/graph/symbol.h"

namespace weft::cntk {
namespace {

// A uid ends in a serial number.
std::pair<size_t, std::string> serial_number(const std::string& uid) {
  std::string digits = uid.substr(uid.find_last_not_of("0123456789") + 1);
  return {digits.size(), std::move(digits)};
}

Dim sequence_axis_named(std::string name) {
  std::ranges::replace(name, '#', '_');
  if (name == "defaultDynamicAxis") name = "time";
  if (name.empty() || name == batch_symbol || name == scan_rows) name += "_axis";
  return sequence_of(f32, {}, name).dims[0];
}

// A placeholder that was never bound may lack its dtype and its dynamic axes, which the rest of the graph then implies.
struct Defaults {
  DType dtype = f32;
  Dim rows = Dim::symbol(batch_symbol);
};

Defaults defaults_of(const Network& network, const std::vector<size_t>& used) {
  Defaults defaults;
  for (const size_t index : used) {
    const Vertex& vertex = network.vertices[index];
    if (vertex.role == Role::parameter) defaults.dtype = (*vertex.item)["value"].tensor().dtype();
    if (is_delay(vertex) || vertex.op == "OptimizedRNNStack" || vertex.op == "UnpackSequence" || vertex.op == "Where") {
      defaults.rows = sequence_axis_named("time");
    }
  }
  return defaults;
}

// The one size that the dynamic axes become, if there are any.
Dims rows_of(const Item& variable, const Defaults& defaults) {
  const std::vector<Item>& axes = variable["dynamic_axis"].items();
  if (axes.empty()) return {};
  if (axes[0].axis().index == Axis::unknown) return {defaults.rows};
  if (axes.size() > 2) fail("expected at most 2 dynamic axes, but got {}", axes.size());
  return {axes[0].axis().is_sequence() ? sequence_axis_named(axes[0].axis().name) : Dim::symbol(batch_symbol)};
}

// Of a sequence input, a first size of "batch" or a number makes a plain one, and another word names the axis.
Dims given_dims(Dims given, const Dims& rows) {
  if (rows.empty()) return given;
  if (given.empty()) fail("expected a shape that starts with its dynamic axis, {}", rows[0]);
  const bool stays_sequence = rows[0] != Dim::symbol(batch_symbol) && given[0] != Dim::symbol(batch_symbol);
  if (stays_sequence && as_symbol(given[0])) given[0] = sequence_axis_named(to_string(given[0]));
  return given;
}

Dims stored_sample(const Vertex& input, const Dims& rows, const std::function<std::optional<Tensor>()>& example) {
  const Sizes& sizes = (*input.item)["shape"].sizes();
  Dims dims;
  if (!is_unknown(sizes)) {
    for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
      dims.push_back(*size >= 0 ? *size : Dim::symbol(text("{}_{}", input.name, rows.size() + dims.size())));
    }
    return dims;
  }
  const std::optional<Tensor> value = example();
  if (!value)
    fail("the file does not give its shape, so supply one: --shape {}={}SIZES", input.name,
         rows.empty() ? "" : to_string(rows[0]) + ",");
  const size_t dynamic_rank = rows.empty() ? 0 : rows[0] == Dim::symbol(batch_symbol) ? 1 : 2;
  return {value->shape().begin() + static_cast<ptrdiff_t>(std::min(dynamic_rank, value->rank())), value->shape().end()};
}

}  // namespace

Variables declare_inputs(Lowering& lowering, const std::vector<size_t>& used, const LoadOptions& options) {
  const std::vector<Vertex>& vertices = lowering.network.vertices;
  std::vector<size_t> order = used;
  std::erase_if(order, [&](size_t index) { return vertices[index].role != Role::input; });
  std::ranges::stable_sort(order, {}, [&](size_t index) { return serial_number(vertices[index].uid); });
  std::vector<std::string> names;
  names.reserve(order.size());
  for (const size_t index : order) names.push_back(vertices[index].name);
  for (const auto& given : options.shapes) {
    if (std::ranges::count(names, given.first) != 0) continue;
    fail("a shape is given for \"{}\", but its inputs are {}", given.first, names);
  }

  const Defaults defaults = defaults_of(lowering.network, used);
  Variables inputs;
  for (const size_t index : order) {
    const Vertex& vertex = vertices[index];
    naming_vertex(vertex, [&] {
      const Item& variable = *vertex.item;
      const int64_t code = variable["data_type"].integer();
      const Dims rows = rows_of(variable, defaults);
      const auto example = [&] {
        return options.example_input ? options.example_input(names, inputs.size()) : std::nullopt;
      };
      const auto given = options.shapes.find(vertex.name);
      const Type type = {code == 0 ? defaults.dtype : dtype_of_code(code),
                         given != options.shapes.end() ? given_dims(given->second, rows)
                                                       : joined(rows, stored_sample(vertex, rows, example))};
      // Sparse tensors are matrices, so an input of another rank takes dense ones.
      const bool is_sparse = variable.flag_or("is_sparse", false) && type.dims.size() == 2;
      inputs.push_back(is_sparse ? sparse_input(vertex.name, type) : input(vertex.name, type));
      lowering.values[{index}] = {inputs.back(), !rows.empty()};
    });
  }
  return inputs;
}

}  // namespace weft::cntk
