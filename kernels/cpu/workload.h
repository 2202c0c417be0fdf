#pragma once

// Internal: sharing jobs of unequal size, such as the sequences of a batch, among threads.

#include <algorithm>
#include <vector>

#include "weft/kernels/backend.h"
#include "weft/kernels/cpu/jobs.h"
#include "weft/kernels/reference/alignment.h"

namespace weft::cpu {

template <class Job>
class Workload {
 public:
  // `cost` is in the units of `parts_for`.
  void add(const Job& job, double cost) {
    jobs_.push_back(job);
    middles_.push_back(total_ + cost / 2);
    total_ += cost;
  }

  int parts(int threads) const { return parts_for(total_, threads); }

  // Calls `body(job, part)` for each job. A part starts on adjacent jobs, of about an equal share of the cost.
  template <class Body>
  void run(int threads, const Body& body) const {
    const int count = parts(threads);
    const auto first_of = [&](int part) -> int64_t {
      return part == count ? std::ssize(jobs_)
                           : std::ranges::lower_bound(middles_, total_ * part / count) - middles_.begin();
    };
    const auto own_jobs = [&](int part) { return Range{first_of(part), first_of(part + 1)}; };
    share_jobs(count, own_jobs, 0, [&](JobQueue& queue) {
      while (queue.advance()) body(jobs_[queue.job()], queue.part());
    });
  }

 private:
  std::vector<Job> jobs_;
  std::vector<double> middles_;  // The cost up to the middle of each job.
  double total_ = 0;
};

// Reads the sequences of a node whose first two inputs are tokens, and that has their offsets at `offsets_input`.
class PairReader {
 public:
  PairReader(const Signature& signature, size_t offsets_input)
      : input_(offsets_input),
        offset_count_(static_cast<size_t>(signature.inputs[offsets_input].shape[0])),
        first_tokens_(signature.inputs[0].shape[0]),
        second_tokens_(signature.inputs[1].shape[0]) {}

  std::vector<reference::SequencePair> read(const Arguments& arguments) const {
    return reference::sequence_pairs({arguments.input<int64_t>(input_), offset_count_}, first_tokens_,
                                     {arguments.input<int64_t>(input_ + 1), offset_count_}, second_tokens_);
  }

 private:
  size_t input_;
  size_t offset_count_;
  int64_t first_tokens_;
  int64_t second_tokens_;
};

}  // namespace weft::cpu
