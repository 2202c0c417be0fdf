#include "weft/serialization/cntk/call.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/primitives.h"

namespace weft::cntk {
namespace {

std::string describe(const Vertex& vertex) {
  const std::string_view kind = vertex.role == Role::input ? "the input" : "the weight";
  return text("{} \"{}\"", vertex.role == Role::function ? vertex.op : kind,
              vertex.name.empty() ? vertex.uid : vertex.name);
}

// CNTK converts constants to the dtype of the other operands.
void cast_to_one_dtype(const Network& network, const Vertex& vertex, Results& operands) {
  const auto leader = std::ranges::find_if(
      vertex.inputs, [&](const Source& input) { return network.vertices[input.vertex].role != Role::constant; });
  if (operands.empty()) return;
  const DType dtype = operands[leader == vertex.inputs.end() ? 0 : leader - vertex.inputs.begin()].data.dtype();
  for (Samples& operand : operands) operand.data = cast(operand.data, dtype);
}

}  // namespace

Samples Samples::reshaped(const Dims& sample) const {
  const Dims leading = dims_between(data.dims(), 0, has_rows ? 1 : 0);
  const Dim count = element_count(sample_dims());
  if (count == element_count(sample)) return with(reshape(data, joined(leading, sample)));
  if (count.known() && element_count(sample).known()) {
    fail("expected samples with the element count of {}, but got {}", sample, sample_dims());
  }
  const Variable flat = conformed(reshape(data, joined(leading, {count})), -1, element_count(sample));
  return with(reshape(flat, joined(leading, sample)));
}

Samples Samples::at_rank(size_t wanted) const {
  if (wanted > max_rank) fail("expected a rank of at most {}, but got {}", max_rank, wanted);
  return wanted <= rank() ? *this : reshaped(joined(Dims(wanted - rank(), 1), sample_dims()));
}

Samples Samples::laid_over(const Samples& like) const {
  if (!like.has_rows || (has_rows && data.dim(0) == like.data.dim(0))) return *this;
  if (!like.is_sequence()) {
    if (is_sequence()) fail("expected a value with no sequence axis, but got {}", data.type());
    const Dim& count = like.data.dim(0);
    return like.with(has_rows ? conformed(data, 0, count) : broadcast(data, joined({count}, data.dims())));
  }
  if (is_sequence()) return with(reconcile(data, like.data));
  const Segmentation axis(like.data);
  return like.with(axis.spread(laid_over({axis.lengths(), true}).data));
}

Variable Samples::rows() const { return has_rows ? data : unsqueeze(data, 0); }

Results aligned(Results operands, int64_t except) {
  Samples leader = operands[0];
  size_t rank = 0;
  for (const Samples& operand : operands) {
    if (operand.is_sequence() ? !leader.is_sequence() : !leader.has_rows) leader = operand;
    rank = std::max(rank, operand.rank());
  }
  for (Samples& operand : operands) {
    if (operand.has_rows) operand = operand.at_rank(rank).laid_over(leader);
  }
  for (int64_t axis = -1; axis >= -static_cast<int64_t>(rank); --axis) {
    std::vector<Variable*> sized;
    for (Samples& operand : operands) {
      if (axis == except || std::cmp_less(operand.rank(), -axis) || is_one(operand.data.dim(axis))) continue;
      sized.push_back(&operand.data);
    }
    if (sized.empty()) continue;
    Dim size = sized[0]->dim(axis);
    for (const Variable* data : sized) size = plainer(size, data->dim(axis));
    for (Variable* data : sized) *data = conformed(*data, axis, size);
  }
  return operands;
}

Variable as_indices(const Variable& floats) {
  const Variable plain = unnamed(floats);
  const Node& node = plain.node();
  return cast(node.op->scalar == ScalarOp::cast && is_integer(node.inputs[0].dtype()) ? node.inputs[0] : floats, i64);
}

int64_t from_end(int64_t index, size_t rank) { return -1 - static_cast<int64_t>(normalize_axis(index, rank)); }

const Operator* find_operator(std::string_view name) {
  static const Operators all = [] {
    Operators table;
    for (const auto family :
         {elementwise_operators, shape_operators, reducing_operators, loss_operators, window_operators,
          region_operators, crop_operators, stateful_operators, sequence_operators}) {
      std::ranges::move(family(), std::back_inserter(table));
    }
    return table;
  }();
  const auto found = std::ranges::find(all, name, &Operator::name);
  return found == all.end() ? nullptr : &*found;
}

void naming_vertex(const Vertex& vertex, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    fail("{}: {}", describe(vertex), error.what());
  }
}

Results lower(Lowering& lowering, const Vertex& vertex, Results operands) {
  Results results;
  naming_vertex(vertex, [&] {
    const AgreementSite site(describe(vertex));
    cast_to_one_dtype(lowering.network, vertex, operands);
    results = find_operator(vertex.op)->lower({lowering, vertex, *vertex.item, std::move(operands)});
  });
  return results;
}

}  // namespace weft::cntk
