// Float32 attention: which thread takes which block of which head of which sequence.

#include <algorithm>
#include <cmath>

#include "weft/graph/alignment_primitives.h"
#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/attention_blocks.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/workload.h"

namespace weft::cpu {
namespace {

using reference::Tokens;

// The keys of a job that computes only their gradients. It lays out every query again, so it takes several blocks.
constexpr int64_t keys_per_job = 2 * attention_block;

// A sequence without its first `blind` queries, which see no key.
struct Sequence {
  Tokens queries;
  Tokens keys;
  int64_t blind = 0;
  int64_t lead = 0;

  Sequence(const reference::SequencePair& pair, bool is_causal) : queries(pair.first), keys(pair.second) {
    if (is_causal || keys.count == 0) blind = std::max<int64_t>(queries.count - keys.count, 0);
    queries = {queries.begin + blind, queries.count - blind};
    lead = is_causal ? keys.count - queries.count : keys.count;
  }

  Range blind_queries() const { return {-blind, 0}; }
  Range all_queries() const { return {0, queries.count}; }
  Range all_keys() const { return {0, keys.count}; }
};

struct Job {
  const Sequence* sequence = nullptr;
  int64_t head = 0;
  Range queries;
  Range keys;
  bool writes_queries = true;
  bool writes_keys = true;
};

// Calls `body(range)` on the pieces of [0, count).
template <class Body>
void for_pieces(int64_t count, int64_t size, const Body& body) {
  for (int64_t first = 0; first < count; first += size) body(Range{first, std::min(first + size, count)});
}

// Where a result [tokens, heads, width] lies: in an output of its own, or in some columns of a wider one.
struct Result {
  size_t output = 0;
  int64_t width = 0;
  int64_t row = 0;
  int64_t first_column = 0;

  ResultRows of(const Arguments& arguments, Tokens tokens, int64_t head) const {
    return {arguments.output<float>(output) + tokens.begin * row + first_column + head * width, row};
  }

  ResultRows filled(const Arguments& arguments, Tokens tokens, int64_t head, Range own, float value = 0) const {
    const ResultRows rows = of(arguments, tokens, head);
    for (int64_t token = own.begin; token < own.end; ++token) std::fill_n(rows.at(token), width, value);
    return rows;
  }
};

class AttentionKernel : public Kernel {
 public:
  AttentionKernel(const Signature& signature, int threads)
      : reader_(signature, 3),
        inputs_(signature.inputs),
        heads_(inputs_[0].shape[1]),
        key_width_(inputs_[0].shape[2]),
        value_width_(inputs_[2].shape[2]),
        scale_(static_cast<float>(signature.node.attributes.real("scale"))),
        is_causal_(signature.node.attributes.integer("causal") != 0),
        threads_(threads) {}

  size_t scratch_bytes() const final { return static_cast<size_t>(threads_) * part_bytes_; }

 protected:
  int64_t heads() const { return heads_; }
  int64_t key_width() const { return key_width_; }
  int64_t value_width() const { return value_width_; }
  int threads() const { return threads_; }
  Result whole_output(size_t output, int64_t width) const { return {output, width, heads_ * width}; }

  std::vector<Sequence> read_sequences(const Arguments& arguments) const {
    std::vector<Sequence> sequences;
    for (const reference::SequencePair& pair : reader_.read(arguments)) sequences.emplace_back(pair, is_causal_);
    return sequences;
  }

  // Of `products` matrix products. Queries fill whole vectors, and every token has to be fetched.
  double cost_of(const Job& job, int products) const {
    double pairs = 0;
    for_pieces(job.queries.size(), attention_block, [&](Range block) {
      const int64_t end = std::min(job.keys.end, job.queries.begin + block.end + job.sequence->lead);
      if (end > job.keys.begin) pairs += static_cast<double>((block.size() + 16) * (end - job.keys.begin + 16));
    });
    return pairs * products * static_cast<double>(key_width_ + value_width_ + 16) / 8;
  }

  // Calls `body(job, its head, scratch)`.
  template <class Body>
  void run_jobs(const Workload<Job>& workload, const Arguments& arguments, const Body& body) const {
    workload.run(threads_, [&](const Job& job, int part) {
      const auto& [queries, keys, blind, lead] = *job.sequence;
      const AttentionHead head = {matrix(arguments, 0, queries, job.head),
                                  matrix(arguments, 1, keys, job.head),
                                  matrix(arguments, 2, keys, job.head),
                                  key_width_,
                                  value_width_,
                                  queries.count,
                                  keys.count,
                                  lead,
                                  scale_};
      body(job, head, arguments.scratch + static_cast<size_t>(part) * part_bytes_);
    });
  }

  Matrix<float> matrix(const Arguments& arguments, size_t input, Tokens tokens, int64_t head) const {
    const Strides& strides = inputs_[input].strides;
    return {arguments.input<float>(input) + tokens.begin * strides[0] + head * strides[1], strides[0], strides.back()};
  }

 private:
  PairReader reader_;
  std::vector<Layout> inputs_;
  int64_t heads_;
  int64_t key_width_;
  int64_t value_width_;
  float scale_;
  bool is_causal_;
  int threads_;
  size_t part_bytes_ = cache_aligned(attention_scratch_bytes(key_width_, value_width_));
};

class ForwardKernel final : public AttentionKernel {
 public:
  using AttentionKernel::AttentionKernel;

  std::string name() const override { return "attention"; }

  void run(const Arguments& arguments) override {
    const std::vector<Sequence> sequences = read_sequences(arguments);
    Workload<Job> workload;
    for (const Sequence& sequence : sequences) {
      for (int64_t head = 0; head < heads(); ++head) {
        y_.filled(arguments, sequence.queries, head, sequence.blind_queries());
        log_sums_.filled(arguments, sequence.queries, head, sequence.blind_queries(), -HUGE_VALF);
        for_pieces(sequence.queries.count, attention_block, [&](Range queries) {
          const Job job = {&sequence, head, queries, sequence.all_keys()};
          workload.add(job, cost_of(job, 2));
        });
      }
    }
    run_jobs(workload, arguments, [&](const Job& job, const AttentionHead& head, std::byte* scratch) {
      const Tokens queries = job.sequence->queries;
      attend(head, job.queries, {y_.of(arguments, queries, job.head), log_sums_.of(arguments, queries, job.head)},
             scratch);
    });
  }

 private:
  Result y_ = whole_output(0, value_width());
  Result log_sums_ = whole_output(1, 1);
};

class BackwardKernel final : public AttentionKernel {
 public:
  BackwardKernel(const Signature& signature, int threads) : AttentionKernel(signature, threads) {
    if (!signature.node.is(joined_attention_gradient)) return;
    int64_t column = 0;
    for (Result* result : {&dq_, &dk_, &dv_}) {
      *result = {0, result->width, signature.outputs[0].shape[1], column};
      column += heads() * result->width;
    }
  }

  std::string name() const override { return "attention_gradient"; }

  void run(const Arguments& arguments) override {
    const std::vector<Sequence> sequences = read_sequences(arguments);
    for (const Sequence& sequence : sequences) {
      for (int64_t head = 0; head < heads(); ++head)
        dq_.filled(arguments, sequence.queries, head, sequence.blind_queries());
    }
    run_jobs(plan(sequences), arguments, [&](const Job& job, const AttentionHead& head, std::byte* scratch) {
      const auto& [queries, keys, blind, lead] = *job.sequence;
      AttentionGradients gradients = {matrix(arguments, 5, queries, job.head), matrix(arguments, 6, queries, job.head),
                                      matrix(arguments, 7, queries, job.head)};
      if (job.writes_queries) gradients.dq = dq_.filled(arguments, queries, job.head, job.queries);
      if (job.writes_keys) gradients.dk = dk_.filled(arguments, keys, job.head, job.keys);
      if (job.writes_keys) gradients.dv = dv_.filled(arguments, keys, job.head, job.keys);
      add_attention_gradients(head, job.queries, job.keys, gradients, scratch);
    });
  }

 private:
  // A whole head takes five products. One that would leave threads idle is cut into jobs for some keys and jobs for
  // some queries, which need no locks but take seven between them.
  Workload<Job> plan(const std::vector<Sequence>& sequences) const {
    const auto whole = [](const Sequence& sequence, int64_t head) {
      return Job{&sequence, head, sequence.all_queries(), sequence.all_keys()};
    };
    double share = 0;
    for (const Sequence& sequence : sequences) share += cost_of(whole(sequence, 0), 5);
    share *= static_cast<double>(heads()) / threads();

    Workload<Job> workload;
    for (const Sequence& sequence : sequences) {
      const double cost = cost_of(whole(sequence, 0), 5);
      const bool is_cut = cost > share * 7 / 5 && sequence.keys.count > keys_per_job;
      for (int64_t head = 0; head < heads(); ++head) {
        if (is_cut) {
          add_pieces(workload, whole(sequence, head));
        } else {
          workload.add(whole(sequence, head), cost);
        }
      }
    }
    return workload;
  }

  void add_pieces(Workload<Job>& workload, const Job& whole) const {
    for_pieces(whole.keys.end, keys_per_job, [&](Range keys) {
      const Job job = {whole.sequence, whole.head, whole.queries, keys, false, true};
      workload.add(job, cost_of(job, 4));
    });
    for_pieces(whole.queries.end, attention_block, [&](Range queries) {
      const Job job = {whole.sequence, whole.head, queries, whole.keys, true, false};
      workload.add(job, cost_of(job, 3));
    });
  }

  Result dq_ = whole_output(0, key_width());
  Result dk_ = whole_output(1, key_width());
  Result dv_ = whole_output(2, value_width());
};

template <class Direction>
std::unique_ptr<Kernel> make_attention(const Signature& signature, int threads) {
  return std::make_unique<Direction>(signature, threads);
}

// q, k, v and dy.
bool may_be_strided(size_t input) { return input < 3 || input == 7; }

const bool registered = add_kernels({
    {"attention", make_attention<ForwardKernel>, gives_float32, may_be_strided},
    {"attention_gradient", make_attention<BackwardKernel>, gives_float32, may_be_strided},
    {"cpu.joined_attention_gradient", make_attention<BackwardKernel>, nullptr, may_be_strided},
});

// Whether `part` is all that reads output `index` of `gradient`, with its heads merged.
bool merges_heads(const Variable& part, const Node& gradient, size_t index,
                  const std::unordered_map<Variable, size_t>& uses) {
  if (!part.node().is(op::reshape) || uses.at(part) != 1) return false;
  const Variable& heads = part.node().inputs[0];
  return &heads.node() == &gradient && heads.index() == index && uses.at(heads) == 1 && part.dim(0) == heads.dim(0);
}

}  // namespace

Variable join_attention_gradients(const Node& concat, const Variables& inputs,
                                  const std::unordered_map<Variable, size_t>& uses) {
  if (inputs.size() != 3 || inputs[0].rank() != 2 || concat.attributes.integer("axis") != 1 || !gives_float32(concat) ||
      !concat.inputs[0].node().is(op::reshape)) {
    return {};
  }
  const Node& gradient = concat.inputs[0].node().inputs[0].node();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!gradient.is(op::attention_gradient) || !merges_heads(concat.inputs[i], gradient, i, uses)) return {};
  }
  Attributes attributes = gradient.attributes;
  return apply(joined_attention_gradient, inputs[0].node().inputs[0].node().inputs,
               attributes.set("dims", concat.types[0].dims));
}

}  // namespace weft::cpu
