#include "weft/models/sequence_models.h"

#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "weft/graph/layers/recurrent.h"
#include "weft/graph/layers/standard.h"
#include "weft/graph/layers/transformer.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/control.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/sources.h"
#include "weft/tensor/error.h"

namespace weft {
namespace {

Layer token_vectors(int64_t vocabulary, int64_t width) {
  return [of_words = embedding(vocabulary, width), of_vectors = dense(width)](const Operand& x) {
    if (!is_sequence(x)) throw Error("the model takes sequences, but got " + to_string(x.type()));
    return is_floating(x.dtype()) ? of_vectors(x) : of_words(x);
  };
}

Cell normalized_lstm_cell(int64_t width) {
  const Layer of_input = named("input", dense(4 * width, {.bias = false}));
  const Layer of_state = named("state", dense(4 * width, {.bias = false}));
  const Layer gate_norm = named("gate_norm", layer_norm());
  const Layer cell_norm = named("cell_norm", layer_norm());
  return {{width, width}, [=](const Operand& x, const Variables& states) {
            const Variable from_input = of_input(x);
            const Variables gate = chunk(gate_norm(from_input + of_state(states[0])), 4);
            const Variable c = sigmoid(gate[1]) * states[1] + sigmoid(gate[0]) * tanh(gate[2]);
            return Variables{sigmoid(gate[3]) * tanh(cell_norm(c)), c};
          }};
}

Layer recurrent_model(const RecurrentModelOptions& options, const std::function<Layer()>& make_layer,
                      const Layer& summary = {}) {
  std::vector<Layer> layers = {token_vectors(options.vocabulary, options.embedding)};
  for (int64_t level = 0; level < options.depth; ++level) {
    layers.push_back(make_layer());
    if (options.dropout != 0) layers.push_back(dropout(options.dropout));
  }
  layers.insert(layers.end(), {summary, dense(options.classes)});
  return sequential(std::move(layers));
}

// The half of an encoder-decoder that writes, over the encoder's states `memory`.
class Decoder {
 public:
  Decoder(Variable memory, const EncoderDecoderOptions& options)
      : options_(options),
        width_(2 * options.width),
        memory_(std::move(memory)),
        first_state_(tanh(named("bridge", dense(width_))(sequence::mean(memory_)))),
        embed_(named("target", embedding(options.classes, options.embedding))),
        recurrence_(gru(width_)),
        head_(named("head", sequential({dense(width_), tanh, dense(options.classes)}))) {}

  // All steps at once. The end also stands for the start.
  Variable logits_given(const Operand& target) const {
    const Layer run = [&](const Operand& x) { return recurrence_.run(x, {first_state_}).outputs[0]; };
    const Variable states = named("decoder", run)(embed_(sequence::past_value(target, options_.end)));
    return head_(concat({states, attention(states, memory_, memory_)}));
  }

  Variable decode_greedily() const {
    const Dim batch = first_state_.dim(0);
    const Loop start = {.step = scalar(0, i64),
                        .state = first_state_,
                        .token = full({i64, {batch}}, static_cast<double>(options_.end)),
                        .is_open = full({i64, {batch}}, 1),
                        .lengths = full({i64, {batch}}, 0),
                        .written = full({i64, {batch, options_.max_length}}, 0)};
    const auto goes_on = [&](const Variables& states) {
      const Loop loop = Loop::of(states);
      return logical_and(loop.step < options_.max_length, sum(loop.is_open) > 0);
    };
    const auto step = [&](const Variables& states) { return advance(Loop::of(states)).list(); };
    const Loop end = Loop::of(while_loop(start.list(), goes_on, step));
    return sequence::pack(end.written, end.lengths);
  }

 private:
  struct Loop {
    Variable step;
    Variable state;    // [batch, width]
    Variable token;    // [batch]: the last one written.
    Variable is_open;  // [batch]: 1 until the end is written.
    Variable lengths;  // [batch]
    Variable written;  // [batch, max_length]

    static Loop of(const Variables& list) { return {list[0], list[1], list[2], list[3], list[4], list[5]}; }
    Variables list() const { return {step, state, token, is_open, lengths, written}; }
  };

  // `attention` for one query a sequence, [batch, width].
  Variable attend(const Variable& queries) const {
    const Variable scores = sum(sequence::broadcast(queries, memory_) * memory_, {1}, true);
    return sequence::sum(sequence::softmax(scores / std::sqrt(static_cast<double>(width_))) * memory_);
  }

  Loop advance(const Loop& loop) const {
    const Variable state = recurrence_.cell().step(embed_(loop.token), {loop.state})[0];
    const Variable token = argmax(head_(concat({state, attend(state)})));
    return {.step = loop.step + 1,
            .state = state,
            .token = token,
            .is_open = where(equal(token, options_.end), 0, loop.is_open),
            .lengths = loop.lengths + loop.is_open,
            .written = where(equal(arange(options_.max_length), loop.step), unsqueeze(token, 1), loop.written)};
  }

  EncoderDecoderOptions options_;
  int64_t width_;
  Variable memory_;
  Variable first_state_;
  Layer embed_;
  Recurrence recurrence_;
  Layer head_;
};

}  // namespace

Layer tagger(const RecurrentModelOptions& options) {
  return recurrent_model(options, [&] { return bidirectional(lstm(options.width)); });
}

Layer custom_cell_tagger(const RecurrentModelOptions& options) {
  return recurrent_model(options,
                         [width = options.width] { return recurrence([=] { return normalized_lstm_cell(width); }); });
}

Layer sequence_classifier(const RecurrentModelOptions& options) {
  return recurrent_model(options, [&] { return bidirectional(lstm(options.width)); }, sequence::mean);
}

Layer transformer_tagger(const TransformerTaggerOptions& options) {
  std::vector<Layer> layers = {token_vectors(options.vocabulary, options.width), learned_positions(options.max_length)};
  for (int64_t level = 0; level < options.depth; ++level) {
    layers.push_back(transformer_layer(options.heads, {.dropout = options.dropout}));
  }
  layers.insert(layers.end(), {layer_norm(), dense(options.classes)});
  return sequential(std::move(layers));
}

Translation encoder_decoder(const Operand& source, const Operand& target, const EncoderDecoderOptions& options) {
  if (!is_sequence(target) || target.dtype() != i64 || target.rank() != 1) {
    throw Error("an encoder-decoder learns to write int64 sequences, but got " + to_string(target.type()));
  }
  if (options.end < 0 || options.end >= options.classes || options.max_length < 1) {
    throw Error("an encoder-decoder's end must be one of its classes, and its max_length at least 1");
  }
  const Layer encoder =
      sequential({token_vectors(options.vocabulary, options.embedding), bidirectional(gru(options.width))});
  const Decoder decoder(named("encoder", encoder)(source), options);
  return {.logits = decoder.logits_given(target), .decoded = decoder.decode_greedily()};
}

}  // namespace weft
