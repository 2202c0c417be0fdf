#include "weft/runtime/arguments.h"

#include <algorithm>

#include "weft/graph/control_primitives.h"
#include "weft/graph/ops/sparse.h"
#include "weft/graph/sparse_primitives.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

bool same_offsets(const Tensor& a, const Tensor& b) {
  const bool is_same_view = a.address() == b.address() && a.layout() == b.layout();
  return is_same_view || a.to_vector<int64_t>() == b.to_vector<int64_t>();
}

const Tensor& tensor_for(const Variable& input, const Value& value, bool wants_sequence) {
  if (wants_sequence && !value.is_sequence()) {
    fail("input \"{}\": expected sequences of {}, got a plain tensor", input.name(), input.type());
  }
  if (!wants_sequence && value.is_sequence()) {
    fail("input \"{}\": expected a plain {}, got sequences", input.name(), input.type());
  }
  return value.data();
}

// From the last, so that earlier places stay.
void split_sparse(const Variables& inputs, RunArguments& arguments) {
  for (size_t i = inputs.size(); i-- > 0;) {
    if (!is_sparse(inputs[i])) continue;
    const auto [values, columns, row_offsets] = arguments.tensors[i].to_sparse().sparse_parts();
    arguments.bindings.set(to_string(entry_count(inputs[i])), values.size());
    arguments.tensors[i] = values;
    arguments.tensors.insert(arguments.tensors.begin() + static_cast<ptrdiff_t>(i) + 1, {columns, row_offsets});
  }
}

}  // namespace

RunArguments check_arguments(const Compiled& compiled, const Values& values) {
  const Variables& inputs = compiled.function.inputs();
  if (values.size() != inputs.size())
    fail("expected a value for each of {} inputs, got {}", inputs.size(), values.size());

  RunArguments arguments;
  Bindings& bindings = arguments.bindings;
  std::vector<const Variable*> axis_owners(compiled.sequence_axes.size());
  arguments.tensors.reserve(inputs.size() + axis_owners.size() + 1);
  std::vector<const Tensor*> offsets(axis_owners.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<size_t> axis = compiled.input_axes[i];
    arguments.tensors.push_back(tensor_for(inputs[i], values[i], axis.has_value()));
    // An input whose size is a formula may come before the one that binds its symbols.
    bindings.match(inputs[i].dims(), dims_of(arguments.tensors[i].shape()));
    if (!axis) continue;
    const Tensor& given = values[i].offsets();
    if (offsets[*axis] != nullptr && !same_offsets(*offsets[*axis], given)) {
      fail("the inputs \"{}\" and \"{}\" share the sequence axis {}, but their sequences differ in length",
           axis_owners[*axis]->name(), inputs[i].name(), inputs[i].dim(0));
    }
    if (!bindings.match({Dim::symbol(batch_symbol)}, {given.size() - 1})) {
      fail("input \"{}\": expected {} sequences like the other inputs, got {}", inputs[i].name(),
           bindings.substitute(Dim::symbol(batch_symbol)), given.size() - 1);
    }
    axis_owners[*axis] = &inputs[i];
    offsets[*axis] = &given;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type expected{inputs[i].dtype(), bindings.substitute(inputs[i].dims())};
    const Type given{arguments.tensors[i].dtype(), dims_of(arguments.tensors[i].shape())};
    if (expected == given) continue;
    const std::string meaning = expected == inputs[i].type() ? "" : text(", which is {} here", expected);
    fail("input \"{}\": expected {}{}, got {}", inputs[i].name(), inputs[i].type(), meaning, given);
  }
  split_sparse(inputs, arguments);
  for (const Tensor* tensor : offsets) arguments.tensors.push_back(*tensor);
  return arguments;
}

}  // namespace weft
