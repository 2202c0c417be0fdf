#include "weft/training/state.h"

#include <charconv>
#include <utility>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/sparse_primitives.h"
#include "weft/graph/symbol.h"
#include "weft/tensor/text.h"

namespace weft {

Variable zeroed_state(std::string name, Type type) {
  return parameter(std::move(name), std::move(type), init::zeros(), {.trainable = false, .seed = 0});
}

Variable scalar_state(std::string name) { return zeroed_state(std::move(name), {f64, {}}); }

void set_to_zero(const Variable& state) {
  state.set_value(Tensor::zeros(state.dtype(), Bindings().evaluate(state.dims())));
}

bool is_lazy(const Update& update) {
  return update.next.node().is(op::put_rows) && update.next.node().inputs[0] == update.state;
}

Variable next_if(const Variable& condition, const Update& update) {
  if (!is_lazy(update)) return where(condition, update.next, update.state);
  const Variable& indices = update.next.node().inputs[1];
  const Variable& rows = update.next.node().inputs[2];
  return apply(op::put_rows, {update.state, indices, where(condition, rows, gather(update.state, indices))});
}

int64_t saved_count(const Metadata& metadata, std::string_view key, const std::filesystem::path& path) {
  int64_t count = -1;
  if (const auto entry = metadata.find(key); entry != metadata.end()) {
    std::from_chars(entry->second.data(), entry->second.data() + entry->second.size(), count);
  }
  if (count < 0) fail("{} is not a checkpoint: it has no count \"{}\"", path, key);
  return count;
}

}  // namespace weft
