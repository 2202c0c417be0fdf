#include "weft/graph/variable.h"

#include <algorithm>

#include "weft/graph/leaves.h"
#include "weft/graph/primitives.h"
#include "weft/graph/slot.h"
#include "weft/graph/symbol.h"
#include "weft/tensor/text.h"

namespace weft {

std::string to_string(const Type& type) { return text("{}{}", type.dtype, type.dims); }

const Node& Variable::node() const {
  if (!node_) CallSite::reject("a Variable that refers to nothing is used");
  return *node_;
}

Variable::Kind Variable::kind() const {
  if (node().is(op::input)) return Kind::input;
  if (node().is(op::parameter)) return Kind::parameter;
  if (node().is(op::constant)) return Kind::constant;
  return node().is(op::placeholder) ? Kind::placeholder : Kind::output;
}

const std::string& Variable::name() const { return node().name; }
const Type& Variable::type() const { return node().types.at(index_); }
const Dim& Variable::dim(int64_t axis) const { return dims()[normalize_axis(axis, rank())]; }

bool Variable::is_trainable() const { return kind() == Kind::parameter && node().attributes.integer("trainable") != 0; }

Tensor Variable::value() const {
  if (!node().slot) fail("{} has no value: only Parameters and Constants do", describe(node()));
  try {
    return node().slot->read();
  } catch (const Error& error) {
    fail("{}: {}", describe(node()), error.what());
  }
}

void Variable::set_value(const Tensor& value) const {
  if (kind() != Kind::parameter) fail("{} cannot be set: only Parameters can", describe(node()));
  const Type given{value.dtype(), dims_of(value.shape())};
  // Checked before any open size is settled, so that a refused value changes nothing.
  const auto fits = [](const Dim& own, const Dim& other) { return own.is_open() || own == other; };
  if (given.dtype != dtype() || !std::ranges::equal(dims(), given.dims, fits) ||
      !std::ranges::equal(dims(), given.dims, unify)) {
    fail("{}: expected a value of {}, got {}", describe(node()), type(), given);
  }
  node().slot->assign(value);
}

Operand::Operand(double number, Location location) : Operand(Tensor::scalar(number), location) {}

Operand::Operand(const Tensor& number, Location location)
    : Variable(constant(number.alias(true), {}, location)), location_(location), is_number_(true) {}

}  // namespace weft
