#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/graph/alignment_primitives.h"
#include "weft/kernels/reference/alignment.h"
#include "weft/kernels/reference/table.h"

namespace weft::reference {
namespace {

using Vector = std::span<double>;

// Numbers [tokens, heads, width].
class Heads {
 public:
  explicit Heads(const Tensor& values) : tensor_(values.cast(f64)) {}
  static Heads zeros_like(const Tensor& other) { return Heads(Tensor::zeros(f64, other.shape())); }

  Vector at(int64_t token, int64_t head) const {
    const Shape& shape = tensor_.shape();
    return {first_ + (token * shape[1] + head) * shape[2], static_cast<size_t>(shape[2])};
  }
  void store(const Tensor& output) const { output.copy_from(tensor_.cast(output.dtype())); }

 private:
  Tensor tensor_;
  double* first_ = tensor_.data<double>();
};

double dot(Vector a, Vector b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

void add_scaled(Vector sum, double factor, Vector x) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += factor * x[i];
}

// One query in one head, and the softmax over the keys that it sees.
struct Query {
  int64_t token = 0;
  int64_t head = 0;
  int64_t first_key = 0;
  std::vector<double> weights;
  double log_sum = 0;
};

struct Attention {
  const Call& call;
  Heads q{call.inputs[0]};
  Heads k{call.inputs[1]};
  Heads v{call.inputs[2]};
  double scale = call.node.attributes.real("scale");

  Query weigh(int64_t token, int64_t head, Tokens keys) const {
    Query query = {token, head, keys.begin};
    double peak = -HUGE_VAL;
    for (int64_t key = keys.begin; key < keys.begin + keys.count; ++key) {
      peak = std::max(peak, query.weights.emplace_back(scale * dot(q.at(token, head), k.at(key, head))));
    }
    double total = 0;
    for (double& weight : query.weights) total += weight = std::exp(weight - peak);
    for (double& weight : query.weights) weight /= total;
    query.log_sum = peak + std::log(total);
    return query;
  }

  template <class Visit>
  void for_each_query(const Visit& visit) const {
    const bool is_causal = call.node.attributes.integer("causal") != 0;
    const Shape& shape = call.inputs[0].shape();
    for (const auto& [queries, keys] : sequence_pairs(call.inputs[3].to_vector<int64_t>(), shape[0],
                                                      call.inputs[4].to_vector<int64_t>(), call.inputs[1].shape()[0])) {
      for (int64_t i = 0; i < queries.count; ++i) {
        const Tokens seen = {keys.begin, is_causal ? i + 1 + keys.count - queries.count : keys.count};
        for (int64_t head = 0; head < shape[1]; ++head) visit(weigh(queries.begin + i, head, seen));
      }
    }
  }
};

void attention(const Call& call) {
  const Attention in{call};
  const Heads y = Heads::zeros_like(call.outputs[0]);
  const Tensor log_sums = Tensor::empty(f64, call.outputs[1].shape());
  in.for_each_query([&](const Query& query) {
    const auto& [token, head, first_key, weights, log_sum] = query;
    for (int64_t j = 0; j < std::ssize(weights); ++j)
      add_scaled(y.at(token, head), weights[j], in.v.at(first_key + j, head));
    log_sums.data<double>()[token * log_sums.shape()[1] + head] = log_sum;
  });
  y.store(call.outputs[0]);
  call.outputs[1].copy_from(log_sums.cast(call.outputs[1].dtype()));
}

// It computes the weights again, and so reads neither y nor the log-sum-exp.
void attention_gradient(const Call& call) {
  const Attention in{call};
  const Heads dy(call.inputs[7]);
  const Heads dq = Heads::zeros_like(call.outputs[0]);
  const Heads dk = Heads::zeros_like(call.outputs[1]);
  const Heads dv = Heads::zeros_like(call.outputs[2]);
  in.for_each_query([&](const Query& query) {
    const int64_t token = query.token;
    const int64_t head = query.head;
    std::vector<double> slopes(query.weights.size());
    for (int64_t j = 0; j < std::ssize(slopes); ++j)
      slopes[j] = dot(dy.at(token, head), in.v.at(query.first_key + j, head));
    const double mean_slope = std::inner_product(slopes.begin(), slopes.end(), query.weights.begin(), 0.0);
    for (int64_t j = 0; j < std::ssize(slopes); ++j) {
      const int64_t key = query.first_key + j;
      const double score_slope = in.scale * query.weights[j] * (slopes[j] - mean_slope);
      add_scaled(dq.at(token, head), score_slope, in.k.at(key, head));
      add_scaled(dk.at(key, head), score_slope, in.q.at(token, head));
      add_scaled(dv.at(key, head), query.weights[j], dy.at(token, head));
    }
  });
  dq.store(call.outputs[0]);
  dk.store(call.outputs[1]);
  dv.store(call.outputs[2]);
}

}  // namespace

Entries attention_entries() { return {{&op::attention, attention}, {&op::attention_gradient, attention_gradient}}; }

}  // namespace weft::reference
