#include "weft/training/config/targets.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/losses.h"
#include "weft/graph/ops/sequence_losses.h"
#include "weft/graph/primitives.h"
#include "weft/graph/recomputation.h"
#include "weft/tensor/text.h"
#include "weft/training/metrics.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

bool is_binary(const Loss& loss) { return loss.name == "binary_cross_entropy"; }

// Whether the result holds the elements of the first input, perhaps in another shape, order or precision.
bool keeps_elements(const Node& node) {
  if (node.op->scalar == ScalarOp::cast) return is_floating(node.inputs[0].dtype()) && is_floating(node.types[0].dtype);
  return node.is(op::identity) || node.is(op::custom_gradient) || node.is(op::recomputed) || node.is(op::reshape) ||
         node.is(op::transpose);
}

Dim stride_of(const Dims& dims, size_t axis) { return element_count(dims_between(dims, axis + 1, dims.size())); }

// The way from an output back to the node that computes its elements.
class Ending {
 public:
  explicit Ending(const Variable& output) : output_(output), source_(&output.node()) {
    for (; keeps_elements(*source_); source_ = &source_->inputs[0].node()) {
      if (source_->is(op::transpose)) transposes_.push_back(source_);
    }
  }

  const Node& source() const { return *source_; }

  // Whether the last axis of the output is that of the source. Only a transpose changes the stride of an axis.
  bool keeps_last_axis() const {
    const Dim& size = output_.dim(-1);
    Dim stride = 1;
    for (const Node* node : transposes_) {
      const Dims& dims = node->types[0].dims;
      size_t axis = 0;
      while (axis < dims.size() && (dims[axis] != size || stride_of(dims, axis) != stride)) ++axis;
      if (axis == dims.size()) return false;
      stride = stride_of(node->inputs[0].dims(), node->attributes.integers("permutation")[axis]);
    }
    return stride == 1 && source_->types[0].dims.back() == size;
  }

  // The output as it would be without the source, which is elementwise or a softmax.
  Variable without_source() const {
    Variable x = source_->inputs[0];
    for (const Node* node : std::views::reverse(transposes_)) {
      x = transpose(reshape(x, node->inputs[0].dims()), node->attributes.integers("permutation"));
    }
    return cast(reshape(x, output_.dims()), output_.dtype());
  }

 private:
  Variable output_;
  const Node* source_;
  std::vector<const Node*> transposes_;  // The last one first.
};

// Drops or adds axes of size 1, as in [batch, 10, 1, 1].
Variable with_rank(Variable x, size_t rank) {
  for (auto axis = static_cast<int64_t>(x.rank()) - 1; axis > 0 && x.rank() > rank; --axis) {
    if (x.dim(axis) == 1) x = squeeze(x, axis);
  }
  return x.rank() > 0 && x.rank() + 1 == rank ? unsqueeze(x, -1) : x;
}

// The K of "topK_accuracy".
std::optional<int64_t> top_count(std::string_view name) {
  constexpr std::string_view prefix = "top";
  constexpr std::string_view suffix = "_accuracy";
  if (!name.starts_with(prefix) || !name.ends_with(suffix)) return std::nullopt;
  return parse_number<int64_t>(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
}

}  // namespace

Variable before_softmax(const Variable& output) {
  const Ending ending(output);
  return ending.source().is(op::softmax) && ending.keeps_last_axis() ? ending.without_source() : output;
}

Variable before_sigmoid(const Variable& output) {
  const Ending ending(output);
  return ending.source().op->scalar == ScalarOp::sigmoid ? ending.without_source() : output;
}

Comparison::Comparison(const Config& config, const Variable& output, const Target& target)
    : config_(config), loss_(config.loss_of(target.labels.name())), labels_(target.labels) {
  Dims expected = labels_.dims();
  output_ = with_rank(output, expected.size() + (has_classes() ? 1 : 0));
  if (has_classes()) {
    const bool has_enough = output_.rank() == expected.size() + 1 && output.rank() > expected.size();
    expected.push_back(has_enough ? output_.dim(-1) : target.classes);
  }
  if (output_.dims() != expected || !is_floating(output.dtype())) {
    config.settings["model"].reject(
        text("the model gives {}, but {} on this data needs floats of shape {}", output.type(), loss_.name, expected));
  }
  if (has_classes()) {
    output_ = before_softmax(output_);
    return;
  }
  output_ = cast(is_binary(loss_) ? before_sigmoid(output_) : output_, labels_.dtype());
  for (const std::string_view key : {"label_smoothing", "class_weights"}) {
    if (setting(key)) setting(key).reject(text("this key is for cross_entropy, not for {}", loss_.name));
  }
}

Variable Comparison::training_losses(Reader& train) const {
  const Setting smoothing = setting("label_smoothing");
  Variable losses =
      smoothing ? cross_entropy(output_, labels_, {.label_smoothing = smoothing.real(0, 1)}) : plain_losses();
  if (!setting("class_weights")) return losses;
  const std::vector<double> weights = class_weights(train);
  return losses * gather(constant(Tensor::from({std::ssize(weights)}, weights).cast(losses.dtype())), labels_);
}

std::vector<double> Comparison::class_weights(Reader& train) const {
  const Setting given = setting("class_weights");
  const int64_t classes = output_.dim(-1).value();
  std::vector<double> weights;
  if (!given.is_string()) {
    for (const Setting& item : given.items()) weights.push_back(item.real(0));
    if (std::ssize(weights) != classes) given.reject(text("expected {} weights, but got {}", classes, weights.size()));
    return weights;
  }
  given.one_of({"balanced"});
  weights.resize(classes);
  bool are_shares = false;
  for (const Batch& batch : train) {
    are_shares = batch.contains(share_key);
    for (const int64_t label : batch.at(labels_.name()).data().to_vector<int64_t>()) ++weights.at(label);
  }
  train.seek({});
  if (are_shares) {
    const Tensor counts = Tensor::from({classes}, weights);
    config_.team->sum(counts);
    weights = counts.to_vector<double>();
  }
  const double per_class = std::accumulate(weights.begin(), weights.end(), 0.0) /
                           static_cast<double>(classes - std::ranges::count(weights, 0));
  for (double& weight : weights) weight = weight > 0 ? per_class / weight : 0;
  return weights;
}

std::map<std::string, Metric, std::less<>> Comparison::metrics() const {
  std::map<std::string, Metric, std::less<>> metrics;
  if (has_classes()) metrics["accuracy"] = is_correct(output_, labels_);
  if (is_binary(loss_)) metrics["accuracy"] = equal(output_ > 0, labels_ > 0.5);
  const Setting list = setting("metrics");
  if (!list) return metrics;
  for (const Setting& name : list.is_list() ? list.items() : std::vector{list}) {
    if (!metrics.contains(name.string())) metrics[name.string()] = name.blame([&] { return metric(name); });
  }
  return metrics;
}

Metric Comparison::metric(const Setting& name) const {
  if (!has_classes() && !is_binary(loss_)) {
    return (name.one_of({"rmse", "mae"}) == 0 ? root_mean_squared_error : mean_absolute_error)(output_, labels_);
  }
  Names names = {"f1", "auc"};
  if (has_classes()) {
    if (const auto k = top_count(name.string())) return top_k_accuracy(output_, labels_, *k);
    names.insert(names.end(), {"sequence_accuracy", "top5_accuracy"});
  }
  const size_t chosen = name.one_of(names);
  if (names[chosen] == "sequence_accuracy") return is_sequence_correct(output_, labels_);
  return (names[chosen] == "f1" ? f1_score : area_under_roc)(output_, labels_);
}

}  // namespace weft
