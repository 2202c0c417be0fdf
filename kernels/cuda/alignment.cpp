// Attention, CTC and edit distance, which relate each sequence of one batch to its counterpart in another.

#include "weft/kernels/reference/alignment.h"

#include <algorithm>
#include <cmath>

#include "weft/kernels/cuda/sequences.h"
#include "weft/tensor/text.h"

namespace weft::cuda {
namespace {

constexpr int64_t columns_per_thread = 8;

// `Vectors` or `Scalars` of device/heads.cuh, by the rank.
void append_heads(Words& words, const std::byte* address, const Layout& layout) {
  words.emplace_back(address);
  append(words, layout.strides);
  if (layout.shape.size() == 3) words.emplace_back(layout.shape[2]);
}

// `Attention` of device/heads.cuh, and how threads share it.
class AttentionSetup {
 public:
  explicit AttentionSetup(const Request& request)
      : inputs_(request.inputs),
        outputs_(request.outputs),
        queries_(request, 3, inputs_[0].shape[0]),
        keys_(request, 4, inputs_[1].shape[0]),
        settings_{inputs_[0].shape[1], request.node.attributes.integer("causal"),
                  request.node.attributes.real("scale")},
        widest_(std::max<int64_t>({inputs_[0].shape[2], inputs_[2].shape[2], 1})),
        team_(std::min(team_for(divide_up(widest_, columns_per_thread)), warp_size)) {}

  Source source(std::string_view name) const {
    const int64_t lanes = std::min(lanes_for(inputs_[0].shape[2]), lanes_for(inputs_[2].shape[2]));
    return Source(name)
        .type("T", inputs_[0].dtype)
        .constant("team", team_)
        .constant("lanes", lanes)
        .constant("chunks", divide_up(std::max(widest_, team_ * columns_per_thread), team_ * lanes));
  }

  // With a team for each token and head of an input.
  Grid grid_over(size_t input) const {
    const Shape& shape = inputs_[input].shape;
    return {.blocks = std::max<int64_t>(divide_up(shape[0] * shape[1], block_size / team_), 1)};
  }

  // For the gradient, its own inputs and outputs follow.
  Words words(const Arguments& arguments) const {
    Words words = settings_;
    queries_.append_to(words, arguments);
    keys_.append_to(words, arguments);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].dtype != i64) append_heads(words, arguments.inputs[i], inputs_[i]);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) append_heads(words, arguments.outputs[i], outputs_[i]);
    return words;
  }

 private:
  std::vector<Layout> inputs_;
  std::vector<Layout> outputs_;
  OffsetsInput queries_;
  OffsetsInput keys_;
  Words settings_;
  int64_t widest_;
  int64_t team_;
};

class AttentionGradient final : public Work {
 public:
  explicit AttentionGradient(const Request& request)
      : setup_(request),
        mean_slopes_{request.inputs[6].dtype, request.inputs[6].shape, {request.inputs[6].shape[1], 1}},
        for_queries_(request.gpu, setup_.source("attention_gradient").constant("is_for_keys", 0)),
        for_keys_(request.gpu, setup_.source("attention_gradient").constant("is_for_keys", 1)) {}

  std::string name() const override { return "cuda attention_gradient"; }
  size_t scratch_bytes() const override { return element_count(mean_slopes_.shape) * size_of(mean_slopes_.dtype); }

  void launch(const Arguments& arguments, CUstream stream) override {
    Words words = setup_.words(arguments);
    append_heads(words, arguments.scratch, mean_slopes_);
    for_queries_.launch(setup_.grid_over(0), words, stream);
    for_keys_.launch(setup_.grid_over(1), words, stream);
  }

 private:
  AttentionSetup setup_;
  Layout mean_slopes_;
  Program for_queries_;
  Program for_keys_;
};

// `Ctc` of device/lattice.cuh.
class CtcSetup {
 public:
  CtcSetup(const Request& request, int64_t row_count)
      : frames_(request, 2, request.inputs[0].shape[0]),
        labels_(request, 3, request.inputs[1].shape[0]),
        classes_(request.inputs[0].shape[1]),
        blank_(request.node.attributes.integer("blank")),
        scratch_bytes_(row_count * (2 * request.inputs[1].shape[0] + grid().blocks) * sizeof(double)),
        rest_{row_count, classes_, blank_} {
    append(rest_, check_with(request, [](int64_t label, int64_t classes) {
             return text("label {} is outside [0, {})", label, classes);
           }));
    append(rest_, check_with(request, [](int64_t label, int64_t) {
             return text("label {} is the blank, which no sequence of labels may hold", label);
           }));
  }

  Grid grid() const { return {.blocks = std::max<int64_t>(frames_.sequences(), 1)}; }
  size_t scratch_bytes() const { return scratch_bytes_; }

  // With the result after it.
  Words words(const Arguments& arguments) const {
    reference::check_ctc_labels({}, classes_, blank_);
    Words words = {arguments.inputs[0], arguments.inputs[1], arguments.scratch};
    frames_.append_to(words, arguments);
    labels_.append_to(words, arguments);
    append(words, rest_);
    words.emplace_back(arguments.outputs[0]);
    return words;
  }

 private:
  OffsetsInput frames_;
  OffsetsInput labels_;
  int64_t classes_;
  int64_t blank_;
  size_t scratch_bytes_;
  Words rest_;
};

}  // namespace

WorkPointer make_attention(const Request& request) {
  const AttentionSetup setup(request);
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    program.launch(setup.grid_over(0), setup.words(arguments), stream);
  };
  return make_work(request, setup.source("attention"), 0, launch);
}

WorkPointer make_attention_gradient(const Request& request) { return std::make_unique<AttentionGradient>(request); }

WorkPointer make_ctc_loss(const Request& request) {
  const CtcSetup setup(request, 2);
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    program.launch(setup.grid(), setup.words(arguments), stream);
  };
  return make_work(request, Source("ctc_loss").type("T", request.inputs[0].dtype), setup.scratch_bytes(), launch);
}

WorkPointer make_ctc_gradient(const Request& request) {
  const Layout& result = request.outputs[0];
  const size_t result_bytes = element_count(result.shape) * size_of(result.dtype);
  const int64_t interval = static_cast<int64_t>(std::sqrt(result.shape[0])) + 1;
  const CtcSetup setup(request, 2 * interval + 4);
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    Words words = setup.words(arguments);
    append(words, Words{arguments.inputs[4], interval});
    clear(arguments.outputs[0], result_bytes, stream);
    program.launch(setup.grid(), words, stream);
  };
  return make_work(request, Source("ctc_gradient").type("T", result.dtype), setup.scratch_bytes(), launch);
}

WorkPointer make_edit_distance(const Request& request) {
  const OffsetsInput a(request, 2, request.inputs[0].shape[0]);
  const OffsetsInput b(request, 3, request.inputs[1].shape[0]);
  const int64_t diagonals = request.inputs[0].shape[0] + request.inputs[1].shape[0] + a.sequences();
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    Words words = {arguments.inputs[0], arguments.inputs[1], arguments.outputs[0], arguments.scratch};
    a.append_to(words, arguments);
    b.append_to(words, arguments);
    program.launch({.blocks = a.sequences()}, words, stream);
  };
  return make_work(request, Source("edit_distance"), diagonals * sizeof(int64_t), launch);
}

}  // namespace weft::cuda
