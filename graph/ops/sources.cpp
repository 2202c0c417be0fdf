#include "weft/graph/ops/sources.h"

#include <bit>
#include <numbers>

#include "weft/graph/initializer.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/primitives.h"
#include "weft/tensor/philox.h"

namespace weft {
namespace {

Types infer_random_key(const Node& node) {
  expect_inputs(node, 0);
  return result(u64, {2});
}

Types infer_size(const Node& node) {
  expect_inputs(node, 0);
  const Dim product = element_count(node.attributes.dims());
  if (is_negative(product)) fail("expected a size of 0 or more, but got {}", product);
  return result(i64, {});
}

Types infer_iota(const Node& node) {
  expect_inputs(node, 0);
  const Dims& dims = node.attributes.dims();
  if (dims.size() != 1) fail("expected one size, but got {}", dims);
  return result(i64, dims);
}

Types infer_random(const Node& node) {
  expect_inputs(node, 1);
  expect_type(node.inputs[0], {u64, {2}}, "the key");
  node.attributes.integer("stream");
  return result(f32, node.attributes.dims());
}

void expect_floats(const Type& type) {
  if (!is_floating(type.dtype)) reject("expected a floating-point type, but got {}", type);
}

}  // namespace

const Op& op::random_key = define({.name = "random_key", .infer = infer_random_key});
const Op& op::size = define({.name = "size", .infer = infer_size});
const Op& op::iota = define({.name = "iota", .infer = infer_iota});
const Op& op::random = define({.name = "random", .infer = infer_random});

Variable full(const Type& type, double value, Location location) {
  const CallSite site("full", location);
  return broadcast(as_dtype(value, type.dtype), type.dims);
}

Variable zeros_like(const Operand& x) {
  const CallSite site("zeros_like", x);
  return full(x.type(), 0);
}

Variable ones_like(const Operand& x) {
  const CallSite site("ones_like", x);
  return full(x.type(), 1);
}

Variable arange(const Dim& count, Location location) {
  const CallSite site("arange", location);
  return apply(op::iota, {}, {{"dims", Dims{count}}});
}

Variable size_value(const Dim& dim, DType dtype, Location location) {
  const CallSite site("size_value", location);
  if (const auto size = dim.known()) return as_dtype(*size, dtype);
  return cast(apply(op::size, {}, {{"dims", Dims{dim}}}), dtype);
}

Variable random_stream(const Dims& dims, uint64_t stream) {
  return apply(op::random, {apply(op::random_key, {})}, {{"dims", dims}, {"stream", std::bit_cast<int64_t>(stream)}});
}

Variable random_uniform(const Type& type, Location location) {
  const CallSite site("random_uniform", location);
  expect_floats(type);
  const Variable draws = random_stream(type.dims, next_seed());
  if (arithmetic_type(type.dtype) == type.dtype) return cast(draws, type.dtype);
  // Rounding to the nearest 16-bit float could give 1.
  const double levels = type.dtype == f16 ? 0x1p11 : 0x1p8;
  return cast(floor(draws * levels) / levels, type.dtype);
}

Variable random_normal(const Type& type, Location location) {
  const CallSite site("random_normal", location);
  expect_floats(type);
  const uint64_t seed = next_seed();
  auto draws = [&](uint64_t index) {
    return cast(random_stream(type.dims, derive_seed(seed, index)), arithmetic_type(type.dtype));
  };
  // The Box-Muller transform.
  const Variable radius = sqrt(-2 * log(1 - draws(0)));
  return cast(radius * cos(2 * std::numbers::pi * draws(1)), type.dtype);
}

}  // namespace weft
