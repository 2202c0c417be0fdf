// A block of scores has a row for each key and a lane for each query, so the softmax never sums across a vector.

#include "weft/kernels/cpu/attention_blocks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "weft/kernels/cpu/transposing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/attention_blocks.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr auto lane_count = static_cast<int64_t>(lanes);
// The queries whose scores stay in the first-level cache: whole panels, and if possible whole strips.
constexpr int64_t band_queries = lane_count == 16 ? 64 : 48;
constexpr float infinity = std::numeric_limits<float>::infinity();

constexpr int64_t in_whole_vectors(int64_t count) { return (count + lane_count - 1) / lane_count * lane_count; }

HWY_INLINE Vector load(const float* first) { return hn::LoadU(floats, first); }
HWY_INLINE void store(Vector value, float* first) { hn::StoreU(value, floats, first); }

// e^x for x up to about 0. What is too small to matter beside 1 is 0, which keeps slow subnormals out of the products.
HWY_INLINE Vector weight_of(Vector x) {
  const auto [rounded, rest] = reduced(x);
  return hn::IfThenZeroElse(hn::Lt(x, splat(-69)), small_exp(rest) * power_from(rounded));
}

// A matrix in scratch memory, whose rows are whole vectors.
struct Tile {
  float* data = nullptr;
  int64_t columns = 0;
  int64_t row = in_whole_vectors(columns);

  float* at(int64_t index) const { return data + index * row; }
  Matrix<float> matrix() const { return {data, row}; }
  ResultRows rows() const { return {data, row}; }
};

class Scratch {
 public:
  explicit Scratch(std::byte* memory) : next_(reinterpret_cast<float*>(memory)) {}

  Tile take(int64_t rows, int64_t columns) {
    return {std::exchange(next_, next_ + rows * in_whole_vectors(columns)), columns};
  }

 private:
  float* next_;
};

void copy_rows(const Tile& tile, Matrix<float> source, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = source.at(row, 0).data;
    float* to = tile.at(row);
    if (source.column == 1) {
      for_chunks(tile.columns, [=](auto chunk) HWY_ATTR { store(chunk.load(from), to + chunk.at); });
    } else {
      for (int64_t i = 0; i < tile.row; ++i) to[i] = i < tile.columns ? from[i * source.column] : 0;
    }
  }
}

// Column j of the tile becomes the first `rows` elements of row j of `source`. Spare lanes are zero.
void copy_transposed(const Tile& tile, Matrix<float> source, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) store(splat(0), tile.at(row + 1) - lane_count);
  if (source.column == 1) return transpose_words(tile.data, tile.row, source.data, source.row, rows, tile.columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < tile.columns; ++column) tile.at(row)[column] = *source.at(column, row).data;
  }
}

enum class Sum : uint8_t { set, add };

// c [rows, b.columns] from a [rows, depth] and b. Only a tile may be set, since that writes its spare lanes too.
void multiply(Sum sum, ResultRows c, Matrix<float> a, const Tile& b, int64_t rows, int64_t depth) {
  const ProductRoutines<float>& routines = product_routines<float>();
  routines.multiply({.rows = rows,
                     .columns = sum == Sum::set ? b.row : b.columns,
                     .depth = depth,
                     .a = a,
                     .b = b.data,
                     .b_step = b.row,
                     .b_panel = routines.panel_width,
                     .c = c.data,
                     .c_row = c.row,
                     .accumulates = sum == Sum::add});
}

// The scaled scores of `keys` with `queries`, whose transpose is `across`; minus infinity where a key is not seen.
void score(const AttentionHead& head, Range queries, Range keys, const Tile& across, const Tile& scores) {
  multiply(Sum::set, scores.rows(), head.k.at(keys.begin, 0), across, keys.size(), head.key_width);
  for (int64_t key = keys.begin; head.bias != nullptr && key < keys.end; ++key) {
    if (head.bias[key] == 0) continue;
    float* row = scores.at(key - keys.begin);
    for (float* at = row; at < row + scores.row; at += lanes) store(load(at) + splat(head.bias[key]), at);
  }
  for (int64_t key = std::max(keys.begin, queries.begin + head.lead + 1); key < keys.end; ++key) {
    std::fill_n(scores.at(key - keys.begin), key - head.lead - queries.begin, -infinity);
  }
}

Tile scaled_queries(const AttentionHead& head, Range queries, Scratch& scratch) {
  const Tile across = scratch.take(head.key_width, queries.size());
  copy_transposed(across, head.q.at(queries.begin, 0), head.key_width);
  for (float* at = across.data; at < across.at(head.key_width); at += lanes) store(load(at) * splat(head.scale), at);
  return across;
}

// Calls `body(block)` for each block of `keys` that some of `queries` see.
template <class Body>
HWY_INLINE void for_seen_blocks(const AttentionHead& head, Range queries, Range keys, const Body& body) {
  const int64_t end = std::min(keys.end, queries.end + head.lead);
  for (int64_t key = keys.begin; key < end; key += attention_block)
    body(Range{key, std::min(key + attention_block, end)});
}

// Of each query, over the keys so far.
struct RunningSoftmax {
  float* peaks;
  float* totals;   // Of the weights, which are relative to the peak.
  float* factors;  // By which the latest block has shrunk the earlier weights.

  // Turns the scores into weights.
  void add(const Tile& scores, int64_t keys) const {
    for (int64_t lane = 0; lane < scores.row; lane += lane_count) {
      Vector peak = load(peaks + lane);
      for (int64_t key = 0; key < keys; ++key) peak = hn::Max(peak, load(scores.at(key) + lane));
      Vector total = splat(0);
      for (int64_t key = 0; key < keys; ++key) {
        const Vector weight = weight_of(load(scores.at(key) + lane) - peak);
        store(weight, scores.at(key) + lane);
        total += weight;
      }
      const Vector factor = weight_of(load(peaks + lane) - peak);
      store(hn::MulAdd(load(totals + lane), factor, total), totals + lane);
      store(factor, factors + lane);
      store(peak, peaks + lane);
    }
  }
};

void scale_row(float* result, const float* row, int64_t width, float factor) {
  for_chunks(width, [=](auto chunk) HWY_ATTR { chunk.store(chunk.load(row) * splat(factor), result); });
}

// Turns the scores into weights, and the gradients of the weights, `slopes`, into those of the unscaled scores.
void differentiate_softmax(const Tile& scores, const Tile& slopes, int64_t keys, const float* log_sums,
                           const float* mean_slopes, float scale) {
  for (int64_t key = 0; key < keys; ++key) {
    for (int64_t lane = 0; lane < scores.row; lane += lane_count) {
      const Vector weight = weight_of(load(scores.at(key) + lane) - load(log_sums + lane));
      store(weight, scores.at(key) + lane);
      store(weight * (load(slopes.at(key) + lane) - load(mean_slopes + lane)) * splat(scale), slopes.at(key) + lane);
    }
  }
}

void add_block_gradients(const AttentionHead& head, Range queries, Range keys, const AttentionGradients& gradients,
                         Scratch scratch) {
  const int64_t count = queries.size();
  const int64_t most_keys = std::min(keys.size(), attention_block);
  const Tile q_across = scaled_queries(head, queries, scratch);
  const Tile dy_across = scratch.take(head.value_width, count);
  const Tile q = scratch.take(count, head.key_width);
  const Tile dy = scratch.take(count, head.value_width);
  const Tile k = scratch.take(most_keys, head.key_width);
  const Tile weights = scratch.take(most_keys, count);
  const Tile slopes = scratch.take(most_keys, count);
  const Tile statistics = scratch.take(2, count);

  copy_rows(q, head.q.at(queries.begin, 0), count);
  copy_rows(dy, gradients.dy.at(queries.begin, 0), count);
  copy_transposed(dy_across, dy.matrix(), head.value_width);
  std::fill_n(statistics.data, 2 * statistics.row, 0.F);
  for (int64_t i = 0; i < count; ++i) {
    const float* y = gradients.y.at(queries.begin + i, 0).data;
    statistics.at(0)[i] = *gradients.log_sums.at(queries.begin + i, 0).data;
    statistics.at(1)[i] =
        sum_of(head.value_width, [&](auto chunk) HWY_ATTR { return chunk.load(y) * chunk.load(dy.at(i)); });
  }

  const auto from = [](ResultRows rows, int64_t first) { return ResultRows{rows.at(first), rows.row}; };
  for_seen_blocks(head, queries, keys, [&](Range block) HWY_ATTR {
    score(head, queries, block, q_across, weights);
    multiply(Sum::set, slopes.rows(), head.v.at(block.begin, 0), dy_across, block.size(), head.value_width);
    differentiate_softmax(weights, slopes, block.size(), statistics.at(0), statistics.at(1), head.scale);
    if (gradients.dk.data != nullptr) {
      multiply(Sum::add, from(gradients.dv, block.begin), weights.matrix(), dy, block.size(), count);
      multiply(Sum::add, from(gradients.dk, block.begin), slopes.matrix(), q, block.size(), count);
    }
    if (gradients.dq.data != nullptr) {
      copy_rows(k, head.k.at(block.begin, 0), block.size());
      multiply(Sum::add, from(gradients.dq, queries.begin), slopes.matrix().transposed(), k, count, block.size());
    }
  });
}

}  // namespace

void attend_block(const AttentionHead& head, Range queries, const AttentionResults& results, std::byte* memory) {
  const int64_t count = queries.size();
  const int64_t most_keys = std::min(head.keys, attention_block);
  Scratch scratch(memory);
  const auto band_at = [&](size_t index) {
    const int64_t first = queries.begin + static_cast<int64_t>(index) * band_queries;
    return Range{first, std::min(first + band_queries, queries.end)};
  };
  std::array<Tile, (attention_block + band_queries - 1) / band_queries> across;
  const auto bands = static_cast<size_t>((count + band_queries - 1) / band_queries);
  for (size_t band = 0; band < bands; ++band) across[band] = scaled_queries(head, band_at(band), scratch);
  const Tile values = scratch.take(most_keys, head.value_width);
  float* const scores = scratch.take(most_keys, band_queries).data;
  const Tile sums = scratch.take(count, head.value_width);
  const Tile statistics = scratch.take(3, count);
  std::fill_n(statistics.at(0), statistics.row, std::numeric_limits<float>::lowest());
  std::fill_n(statistics.at(1), statistics.row, 0.F);

  for_seen_blocks(head, queries, {0, head.keys}, [&](Range block) HWY_ATTR {
    copy_rows(values, head.v.at(block.begin, 0), block.size());
    for (size_t band = 0; band < bands; ++band) {
      const Range own = band_at(band);
      const Range keys = {block.begin, std::min(block.end, own.end + head.lead)};
      if (keys.size() <= 0) continue;
      const int64_t first = own.begin - queries.begin;
      const Tile weights = {scores, own.size()};
      const RunningSoftmax softmax = {statistics.at(0) + first, statistics.at(1) + first, statistics.at(2)};
      score(head, own, keys, across[band], weights);
      softmax.add(weights, keys.size());
      for (int64_t i = 0; keys.begin != 0 && i < own.size(); ++i) {
        if (softmax.factors[i] != 1) scale_row(sums.at(first + i), sums.at(first + i), sums.row, softmax.factors[i]);
      }
      multiply(keys.begin == 0 ? Sum::set : Sum::add, {sums.at(first), sums.row}, weights.matrix().transposed(), values,
               own.size(), keys.size());
    }
  });
  for (int64_t i = 0; i < count; ++i) {
    const float total = statistics.at(1)[i];
    scale_row(results.y.at(queries.begin + i), sums.at(i), head.value_width, 1 / total);
    *results.log_sums.at(queries.begin + i) = statistics.at(0)[i] + std::log(total);
  }
}

void add_gradients(const AttentionHead& head, Range queries, Range keys, const AttentionGradients& gradients,
                   std::byte* memory) {
  for (int64_t first = queries.begin; first < queries.end; first += attention_block) {
    const Range block = {first, std::min(first + attention_block, queries.end)};
    if (keys.begin < block.end + head.lead) add_block_gradients(head, block, keys, gradients, Scratch(memory));
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(attend_block);
HWY_EXPORT(add_gradients);

// For the gradients, which need the most: three tiles of keys or queries, two of values, two of scores, and statistics.
size_t attention_scratch_bytes(int64_t key_width, int64_t value_width) {
  const int64_t padding = product_routines<float>().lanes;
  const int64_t columns = 3 * (key_width + padding) + 2 * (value_width + padding) + 2 * attention_block + 3;
  return static_cast<size_t>(attention_block * columns) * sizeof(float);
}

void attend(const AttentionHead& head, Range queries, const AttentionResults& results, std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(attend_block)(head, queries, results, scratch);
}

void add_attention_gradients(const AttentionHead& head, Range queries, Range keys, const AttentionGradients& gradients,
                             std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(add_gradients)(head, queries, keys, gradients, scratch);
}

}  // namespace weft::cpu
#endif
