#include "weft/models/classifiers.h"

#include <string>
#include <utility>

#include "weft/graph/layers/standard.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/views.h"
#include "weft/tensor/error.h"

namespace weft {
namespace {

Variable as_images(const Operand& x) {
  if (x.rank() == 3) return unsqueeze(x, 1);
  if (x.rank() != 4) {
    throw Error("the model takes images [batch, channels, height, width] or [batch, height, width], but got " +
                to_string(x.type()));
  }
  return x;
}

// The normalization makes a bias pointless.
Layer normalized_conv(int64_t channels, int64_t window, int64_t stride = 1) {
  return sequential({conv(channels, window, {.stride = stride, .padding = window / 2, .bias = false}), batch_norm()});
}

Layer residual_block(int64_t channels, int64_t stride) {
  Layer body = sequential({normalized_conv(channels, 3, stride), relu, normalized_conv(channels, 3)});
  return residual(std::move(body), stride > 1 ? normalized_conv(channels, 1, stride) : Layer());
}

}  // namespace

Layer mlp(const MlpOptions& options) {
  std::vector<Layer> layers = {flatten()};
  for (const int64_t width : options.hidden) {
    layers.insert(layers.end(), {dense(width), relu});
    if (options.dropout != 0) layers.push_back(dropout(options.dropout));
  }
  layers.push_back(dense(options.classes));
  return sequential(std::move(layers));
}

Layer cnn(const CnnOptions& options) {
  std::vector<Layer> layers = {as_images};
  for (const int64_t channels : options.channels) {
    layers.insert(layers.end(), {normalized_conv(channels, 3), relu, max_pool(2)});
  }
  layers.push_back(mlp({.classes = options.classes, .hidden = options.hidden, .dropout = options.dropout}));
  return sequential(std::move(layers));
}

Layer resnet(const ResnetOptions& options) {
  if (options.channels.empty() || options.blocks < 1) throw Error("a resnet needs at least one stage of one block");
  std::vector<Layer> layers = {as_images, normalized_conv(options.channels.front(), 3), relu};
  for (size_t stage = 0; stage < options.channels.size(); ++stage) {
    for (int64_t block = 0; block < options.blocks; ++block) {
      layers.insert(layers.end(), {residual_block(options.channels[stage], stage > 0 && block == 0 ? 2 : 1), relu});
    }
  }
  layers.insert(layers.end(), {global_average_pool(), dense(options.classes)});
  return sequential(std::move(layers));
}

}  // namespace weft
