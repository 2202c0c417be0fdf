// Float32 attention: which thread takes which block of which head of which sequence.

#include <algorithm>
#include <limits>

#include "weft/kernels/cpu/attention_blocks.h"
#include "weft/kernels/cpu/kernel_table.h"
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

  ResultRows rows(const Arguments& arguments, size_t output, int64_t width, Tokens tokens, int64_t head) const {
    return {arguments.output<float>(output) + (tokens.begin * heads_ + head) * width, heads_ * width};
  }

  void fill_blind(const Arguments& arguments, size_t output, int64_t width, const Sequence& sequence,
                  float value) const {
    const int64_t count = sequence.blind * heads_ * width;
    std::fill_n(rows(arguments, output, width, sequence.queries, 0).data - count, count, value);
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
      fill_blind(arguments, 0, value_width(), sequence, 0);
      fill_blind(arguments, 1, 1, sequence, -std::numeric_limits<float>::infinity());
      for (int64_t head = 0; head < heads(); ++head) {
        for_pieces(sequence.queries.count, attention_block, [&](Range queries) {
          const Job job = {&sequence, head, queries, sequence.all_keys()};
          workload.add(job, cost_of(job, 2));
        });
      }
    }
    run_jobs(workload, arguments, [&](const Job& job, const AttentionHead& head, std::byte* scratch) {
      const Tokens queries = job.sequence->queries;
      attend(head, job.queries,
             {rows(arguments, 0, value_width(), queries, job.head), rows(arguments, 1, 1, queries, job.head)}, scratch);
    });
  }
};

class BackwardKernel final : public AttentionKernel {
 public:
  using AttentionKernel::AttentionKernel;

  std::string name() const override { return "attention_gradient"; }

  void run(const Arguments& arguments) override {
    const std::vector<Sequence> sequences = read_sequences(arguments);
    for (const Sequence& sequence : sequences) fill_blind(arguments, 0, key_width(), sequence, 0);
    run_jobs(plan(sequences), arguments, [&](const Job& job, const AttentionHead& head, std::byte* scratch) {
      const auto& [queries, keys, blind, lead] = *job.sequence;
      AttentionGradients gradients = {matrix(arguments, 5, queries, job.head), matrix(arguments, 6, queries, job.head),
                                      matrix(arguments, 7, queries, job.head)};
      const auto zeroed = [&](size_t output, int64_t width, Tokens tokens, Range own) {
        const ResultRows result = rows(arguments, output, width, tokens, job.head);
        for (int64_t token = own.begin; token < own.end; ++token) std::fill_n(result.at(token), width, 0.F);
        return result;
      };
      if (job.writes_queries) gradients.dq = zeroed(0, key_width(), job.sequence->queries, job.queries);
      if (job.writes_keys) gradients.dk = zeroed(1, key_width(), keys, job.keys);
      if (job.writes_keys) gradients.dv = zeroed(2, value_width(), keys, job.keys);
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
});

}  // namespace
}  // namespace weft::cpu
