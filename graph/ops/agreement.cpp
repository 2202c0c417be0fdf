#include "weft/graph/ops/agreement.h"

#include <algorithm>
#include <utility>

#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/views.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"

namespace weft {
namespace {

constinit thread_local const AgreementSite* current_site = nullptr;

// Whether `difference` is 0 where `symbol` is 1, but not where it is 2.
bool pins(const Dim& difference, const Dim& symbol) {
  const auto at = [&](int64_t value) {
    Bindings bindings;
    bindings.set(to_string(symbol), value);
    return bindings.substitute(difference);
  };
  return at(1) == 0 && at(2) != 0;
}

}  // namespace

AgreementSite::AgreementSite(std::string place, std::span<const Dim> freed)
    : place_(std::move(place)), freed_(freed), outer_(std::exchange(current_site, this)) {}

AgreementSite::~AgreementSite() { current_site = outer_; }

Variable conformed(const Variable& x, const Dims& dims) {
  if (x.dims() == dims) return x;
  if (x.rank() != dims.size()) fail("expected the sizes {}, but got {}", dims, x.type());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Dim difference = x.dims()[axis] - dims[axis];
    if (difference.known().value_or(0) != 0) fail("expected the sizes {}, but got {}", dims, x.type());
    for (const Dim& symbol : current_site != nullptr ? current_site->freed_ : std::span<const Dim>()) {
      if (!pins(difference, symbol)) continue;
      fail("it needs {} to equal {}, so the size {} cannot be freed from 1", x.dims()[axis], dims[axis], symbol);
    }
  }
  return apply(op::slice, {x},
               {{"starts", Dims(dims.size(), 0)},
                {"steps", Integers(dims.size(), 1)},
                {"dims", dims},
                {"whole_for", current_site != nullptr ? current_site->place_ : std::string("the model")}});
}

Variable conformed(const Variable& x, int64_t axis, const Dim& size) {
  Dims dims = x.dims();
  dims[normalize_axis(axis, x.rank())] = size;
  return conformed(x, dims);
}

Dim plainer(const Dim& a, const Dim& b) {
  const auto intricacy = [](const Dim& dim) {
    return dim.known() ? 0 : free_symbols(dim).size() + dim.polynomial().terms.size();
  };
  return a == b || intricacy(a) <= intricacy(b) ? a : b;
}

Variables broadcastable(Variables operands, size_t skipped) {
  Dims common;  // From the last axis that takes part.
  for (const Variable& x : operands) {
    for (size_t back = 0; x && back + skipped < x.rank(); ++back) {
      const Dim& dim = x.dims()[x.rank() - 1 - skipped - back];
      if (back == common.size()) common.push_back(dim);
      if (!is_one(dim)) common[back] = is_one(common[back]) ? dim : plainer(common[back], dim);
    }
  }
  std::ranges::reverse(common);
  for (Variable& x : operands) {
    if (!x || x.rank() <= skipped) continue;
    Dims dims = common;
    dims.insert(dims.end(), x.dims().end() - static_cast<ptrdiff_t>(skipped), x.dims().end());
    x = broadcastable_to(x, dims);
  }
  return operands;
}

Variable broadcastable_to(const Variable& x, const Dims& dims) {
  if (x.rank() > dims.size()) fail("expected sizes that broadcast to {}, but got {}", dims, x.type());
  Dims sizes(dims.end() - static_cast<ptrdiff_t>(x.rank()), dims.end());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (is_one(x.dims()[axis])) sizes[axis] = 1;
  }
  return conformed(x, sizes);
}

void check_agreement(const Node& node, const Shape& from, const Shape& to) {
  if (from == to || !node.attributes.has("whole_for")) return;
  const auto could_broadcast = [](int64_t a, int64_t b) { return a == b || a == 1 || b == 1; };
  const std::string_view hint =
      std::ranges::equal(from, to, could_broadcast)
          ? "; a size of 1 broadcasts only if the model is loaded with it, by --shape or LoadOptions::shapes"
          : "";
  fail("{} needs the sizes {} to equal {}, but they are {} and {}{}", node.attributes.text("whole_for"),
       node.inputs[0].dims(), node.types[0].dims, from, to, hint);
}

Variable reshape_agreeing(const Variable& x, const Dims& dims) {
  Dims sizes = dims;
  const auto left = std::ranges::find(sizes, Dim(-1));
  if (left != sizes.end()) *left = 1;
  if (std::ranges::any_of(sizes, is_negative)) fail("expected no negative size but one -1, but got {}", dims);
  if (left != sizes.end()) *left = size_left(x.dims(), sizes);
  const Dim before = element_count(x.dims());
  const Dim after = element_count(sizes);
  if ((before - after).known()) return reshape(x, sizes);
  return reshape(conformed(reshape(x, {before}), {after}), sizes);
}

}  // namespace weft
