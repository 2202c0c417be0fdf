#pragma once

// Ready models of sequences. They take int64 words, or else vectors, which may be sparse: a dense layer then takes the
// place of the embedding, and `vocabulary` is not used.

#include <cstdint>

#include "weft/graph/layers/layer.h"

namespace weft {

struct RecurrentModelOptions {
  int64_t vocabulary = 10'000;
  int64_t classes = 17;
  int64_t embedding = 128;
  int64_t width = 256;  // Of each direction.
  int64_t depth = 1;    // The number of recurrent layers.
  double dropout = 0;   // After each of them.
};

// An embedding, bidirectional LSTMs and a dense layer. It gives logits [tokens, classes].
Layer tagger(const RecurrentModelOptions& options = {});

// The same in one direction, with an LSTM whose gates and cell are layer-normalized: an example of a Cell of one's own.
Layer custom_cell_tagger(const RecurrentModelOptions& options = {});

// A `tagger` whose dense layer sees the mean over each sequence. It gives logits [batch, classes].
Layer sequence_classifier(const RecurrentModelOptions& options = {});

struct TransformerTaggerOptions {
  int64_t vocabulary = 10'000;
  int64_t classes = 17;
  int64_t width = 256;
  int64_t depth = 4;
  int64_t heads = 4;
  int64_t max_length = 512;  // A longer sequence is an error in the run.
  double dropout = 0;
};

// An embedding, learned positions, pre-norm transformer layers, a norm and a dense layer. It gives logits
// [tokens, classes].
Layer transformer_tagger(const TransformerTaggerOptions& options = {});

struct EncoderDecoderOptions {
  int64_t vocabulary = 10'000;  // Of the source.
  int64_t classes = 10'000;     // Of the target.
  int64_t embedding = 32;
  int64_t width = 64;        // Of each direction of the encoder; the decoder has twice as much.
  int64_t end = 0;           // The class that ends each target, and is nowhere else in it.
  int64_t max_length = 100;  // Where decoding stops if no end has come.
};

// Two results of the same Parameters.
struct Translation {
  Variable logits;   // [target tokens, classes]: for each token of the target, given those before it.
  Variable decoded;  // int64 sequences, from the source alone: the likeliest class at each step, the end included.
};

// A bidirectional GRU, and a GRU that attends to its states, as in Luong et al., "Effective approaches to
// attention-based neural machine translation". `target` is int64 sequences on any axis.
Translation encoder_decoder(const Operand& source, const Operand& target, const EncoderDecoderOptions& options = {});

}  // namespace weft
