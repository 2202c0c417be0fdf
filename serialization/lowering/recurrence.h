#pragma once

// Internal: the standard recurrent cells over given weights, run as scans.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weft/graph/layers/recurrent.h"

namespace weft::lowering {

using Activation = std::function<Variable(const Variable&)>;

enum class CellKind : uint8_t { rnn, gru, lstm };

// 1, 3 or 4.
int64_t gate_count(CellKind kind);

struct CellOptions {
  CellKind kind = CellKind::lstm;
  // The blocks of the weights, by default in PyTorch's and cuDNN's order: "ifgo" for an LSTM's input, forget, candidate
  // and output gates, and "rzn" for a GRU's reset, update and candidate.
  std::string gate_order;
  Activation gate;       // By default sigmoid.
  Activation candidate;  // Also the one activation of a plain RNN. By default tanh.
  Activation output;     // Of an LSTM's cell state. By default tanh.
  // Whether a GRU's reset gate scales `R h + bias`, as in PyTorch and cuDNN, or else h.
  bool resets_after_product = true;
  bool couples_gates = false;                           // Whether an LSTM's forget gate is 1 less its input gate.
  std::optional<double> clip;                           // The greatest magnitude of what enters a gate or candidate.
  std::optional<std::pair<double, double>> cell_range;  // An LSTM's cell state is clipped to it.
};

// All but the first two may be null.
struct CellWeights {
  Variable input;           // [gates * width, in]
  Variable recurrent;       // [gates * width, out], where out is the width unless there is a projection.
  Variable input_bias;      // [gates * width]
  Variable recurrent_bias;  // [gates * width]
  Variable peepholes;       // [3 * width], of an LSTM: for the input, output and forget gates.
  Variable projection;      // [out, width], of an LSTM.
};

// An LSTM's states are h and c.
Cell stored_cell(const CellWeights& weights, const CellOptions& options);

struct Direction {
  Cell cell;
  bool reverse = false;
  Variables initial_states;  // [batch, width] or [1, width] each. Null or missing ones are zeros.
};

// Runs each direction over `x`, which is packed, [tokens, in], or padded, [time, batch, in]. The one output is like
// `x`, with the directions side by side on its last axis. The final states, [batch, width], go direction by direction.
//
// A padded `x` may have integer `lengths` [batch]. It is then packed for the scan, and the output is zero beyond them.
ScanResult recur(const Variable& x, const std::vector<Direction>& directions, const Variable& lengths = {});

struct StackOptions {
  CellOptions cell;
  int64_t width = 0;
  int64_t layers = 1;
  bool bidirectional = false;
  int64_t projection = 0;  // The size of an LSTM's h, if it is projected.
  double dropout = 0;      // Between layers, in training.
};

// Layers of `recur` whose `weights`, read flat, lie as cuDNN packs them: for each layer and direction the input,
// recurrent and any projection matrix, and after all of those, for each layer and direction the two biases.
// The states, h and for an LSTM c, are [layers * directions, batch, width]. Without initial ones they start as zeros.
ScanResult recur_stack(const Variable& x, const Variable& weights, const StackOptions& options,
                       const Variables& initial_states = {}, const Variable& lengths = {});

}  // namespace weft::lowering
