#pragma once

// Internal: the parts of alignment_primitives.h that all kernels on the host share. Each works on one sequence.

#include <cstdint>
#include <span>
#include <vector>

namespace weft::reference {

using Labels = std::span<const int64_t>;

// The tokens of one sequence within its batch.
struct Tokens {
  int64_t begin = 0;
  int64_t count = 0;

  Labels of(const int64_t* labels) const { return {labels + begin, static_cast<size_t>(count)}; }
};

struct SequencePair {
  Tokens first;
  Tokens second;
};

// Checks both offsets, of one length, against their token counts.
std::vector<SequencePair> sequence_pairs(std::span<const int64_t> first_offsets, int64_t first_tokens,
                                         std::span<const int64_t> second_offsets, int64_t second_tokens);

// Throws what is wrong.
void check_ctc_labels(Labels labels, int64_t classes, int64_t blank);

// The paths of one sequence through its labels, with a blank before, between and after them. T is float or double.
template <class T>
struct CtcLattice {
  const T* log_probabilities = nullptr;  // [frames, classes]
  int64_t frames = 0;
  int64_t classes = 0;
  Labels labels;
  int64_t blank = 0;

  // The numbers of `workspace` that each function below needs.
  static size_t loss_workspace(int64_t label_count);
  static size_t gradient_workspace(int64_t frames, int64_t label_count);

  double loss(double* workspace) const;
  // Sets `result` [frames, classes] to `seed` times the derivative of the loss.
  void gradient(double seed, T* result, double* workspace) const;
};

// `workspace` has room for `b.size() + 1` numbers.
int64_t edit_distance(Labels a, Labels b, int64_t* workspace);

}  // namespace weft::reference
