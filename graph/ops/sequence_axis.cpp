#include "weft/graph/control_primitives.h"
#include "weft/graph/initializer.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"
#include "weft/graph/traversal.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

std::shared_ptr<const Symbol> own_symbol(const Node& node) {
  const Dims& dims = node.attributes.dims();
  auto symbol = dims.size() == 1 ? as_symbol(dims[0]) : nullptr;
  if (!symbol || (symbol->kind != Symbol::Kind::named && symbol->kind != Symbol::Kind::tokens)) {
    fail("expected one symbol, got {}", dims);
  }
  return symbol;
}

Types infer_offsets(const Node& node) {
  if (!node.inputs.empty()) fail("expected no inputs, got {}", node.inputs.size());
  if (own_symbol(node)->kind != Symbol::Kind::tokens) fail("expected a sequence axis, got {}", node.attributes.dims());
  return {{i64, {Dim::symbol(batch_symbol) + 1}}};
}

Types infer_range(const Node& node) {
  own_symbol(node);
  if (node.inputs.size() != 1 || node.inputs[0].dtype() != i64 || node.inputs[0].rank() != 1) {
    fail("expected one int64 vector");
  }
  return {{i64, {0}}};
}

// `values`, which now depend on the `range`, so that no program has them without the size that it binds.
Variable anchored(const Variable& values, const Variable& range) {
  return apply(op::concat, {range, values}, {{"axis", int64_t{0}}});
}

}  // namespace

const Op& op::offsets = define({.name = "offsets", .infer = infer_offsets});
const Op& op::range = define({.name = "range", .infer = infer_range});

// Named by the seed sequence, so that building a model twice gives the same file.
Dim fresh_symbol(const Dim& like) {
  const auto symbol = as_symbol(like);
  return dim_of({symbol->kind, text("{}#{:012x}", symbol->name.substr(0, symbol->name.find('#')), next_seed() >> 16)});
}

Variable sized_range(const Variable& counts, const Dim& like) {
  const Attributes size = {{"dims", Dims{fresh_symbol(like)}}};
  const Variable range = apply(op::range, {counts}, size);
  return anchored(apply(op::iota, {}, size), range);
}

Variable find_offsets(const Variable& x) {
  const auto symbol = x.rank() == 0 ? nullptr : as_symbol(x.dim(0));
  if (!symbol || symbol->kind != Symbol::Kind::tokens) return {};
  const Dims axis = {x.dim(0)};
  if (symbol->name.find('#') == std::string::npos) return apply(op::offsets, {}, {{"dims", axis}});
  for (const auto& node : sorted_nodes({x})) {
    if (node->is(op::range) && node->attributes.dims() == axis) return anchored(node->inputs[0], Variable(node));
  }
  CallSite::reject(text("{} has the sequence axis {}, but does not depend on the operator that made that axis",
                        describe(x.node()), symbol->name));
}

}  // namespace weft
