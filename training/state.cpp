#include "weft/training/state.h"

#include <charconv>
#include <utility>

#include "weft/graph/leaves.h"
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

int64_t saved_count(const Metadata& metadata, std::string_view key, const std::filesystem::path& path) {
  int64_t count = -1;
  if (const auto entry = metadata.find(key); entry != metadata.end()) {
    std::from_chars(entry->second.data(), entry->second.data() + entry->second.size(), count);
  }
  if (count < 0) fail("{} is not a checkpoint: it has no count \"{}\"", path, key);
  return count;
}

}  // namespace weft
