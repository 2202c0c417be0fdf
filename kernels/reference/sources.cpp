#include <numeric>

#include "weft/kernels/reference/table.h"
#include "weft/tensor/philox.h"

namespace weft::reference {
namespace {

void size(const Call& call) {
  *call.output().data<int64_t>() = element_count(call.bindings.evaluate(call.node.attributes.dims()));
}

void iota(const Call& call) {
  auto* first = call.output().data<int64_t>();
  std::iota(first, first + call.output().size(), int64_t{0});
}

void random(const Call& call) {
  const auto* key = call.inputs[0].data<const uint64_t>();
  const auto stream = static_cast<uint64_t>(call.node.attributes.integer("stream"));
  const auto count = static_cast<uint64_t>(call.output().size());
  auto* result = call.output().data<float>();
  for (uint64_t i = 0; i < count; ++i) result[i] = unit_float(philox(key[0] ^ stream, key[1], i / 4)[i % 4]);
}

}  // namespace

Entries source_entries() { return {{&op::size, size}, {&op::iota, iota}, {&op::random, random}}; }

}  // namespace weft::reference
