#pragma once

// Internal: what a model gets wrong on a split, for the report.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weft/tensor/value.h"

namespace weft {

struct Mistake {
  int64_t index = 0;  // Among the samples, or the tokens, of the split.
  double loss = 0;    // Infinity in place of NaN.
  std::string expected;
  std::string predicted;
  std::optional<Tensor> image;  // The input, if it is [1 or 3, height, width].
};

struct Review {
  // `predicted` has the type of the labels, and `losses` has their shape.
  void add(const Value& input, const Value& labels, const Tensor& predicted, const Tensor& losses);

  std::string name_of_class(int64_t index) const;
  std::string place_of(const Mistake& mistake) const;

  std::string split;
  int64_t epoch = 0;
  std::vector<std::string> label_names;
  std::function<std::string(int64_t index)> origin_of;

  int64_t count = 0;
  bool counts_tokens = false;
  std::map<std::pair<int64_t, int64_t>, int64_t> confusion;  // By label and prediction; empty for a regression.
  std::vector<Mistake> mistakes;                             // The worst first.
};

}  // namespace weft
