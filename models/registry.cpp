#include "weft/models/registry.h"

#include "weft/models/classifiers.h"

namespace weft {
namespace {

constexpr int64_t max_blocks = 1000;

std::vector<int64_t> sizes_or(const Setting& list, const std::vector<int64_t>& fallback) {
  return list ? list.integers(1) : fallback;
}

Variable build_mlp(const Setting& table, const ModelRequest& request) {
  const MlpOptions defaults;
  return mlp({.classes = request.classes,
              .hidden = sizes_or(table["hidden"], defaults.hidden),
              .dropout = table["dropout"].real_or(defaults.dropout)})(request.inputs.front());
}

Variable build_cnn(const Setting& table, const ModelRequest& request) {
  const CnnOptions defaults;
  return cnn({.classes = request.classes,
              .channels = sizes_or(table["channels"], defaults.channels),
              .hidden = sizes_or(table["hidden"], defaults.hidden),
              .dropout = table["dropout"].real_or(defaults.dropout)})(request.inputs.front());
}

Variable build_resnet(const Setting& table, const ModelRequest& request) {
  const ResnetOptions defaults;
  return resnet({.classes = request.classes,
                 .channels = sizes_or(table["channels"], defaults.channels),
                 .blocks = table["blocks"].integer_or(defaults.blocks, 1, max_blocks)})(request.inputs.front());
}

}  // namespace

ModelRegistry ready_models() {
  return {{"mlp", {"hidden", "dropout"}, build_mlp},
          {"cnn", {"channels", "hidden", "dropout"}, build_cnn},
          {"resnet", {"channels", "blocks"}, build_resnet}};
}

}  // namespace weft
