#pragma once

// Internal: a step of which each process of a Team computes a share.

#include <functional>
#include <memory>
#include <vector>

#include "weft/training/batch_program.h"
#include "weft/training/buckets.h"
#include "weft/training/exchange.h"
#include "weft/training/step_graphs.h"

namespace weft {

// A step is two Programs. The first changes no state: it hands over, bucket by bucket, what its share adds to the
// gradients, scores and statistics. The second applies the sums of all the shares.
class SharedStep {
 public:
  // `graphs` are split. Unless `options` accumulate, the second Program does their update too.
  SharedStep(const StepGraphs& graphs, const TrainerOptions& options, std::unique_ptr<Exchange> exchange);

  // Of the first Program. Its first output is the loss of the share.
  const Graph& graph() const { return buckets_.graph; }

  // Has `compute` run the first Program on this process's share, unless that is empty, and sums across the Team. An
  // error in any process is thrown in all, but a BrokenExchange only where it is met.
  void sum_shares(const Batch& batch, const std::function<void(const Batch& share)>& compute);
  // Runs the second, with that random counter.
  void apply_sums(uint64_t run_count);

  Exchange& exchange() const { return *exchange_; }

 private:
  void fill(size_t number, const std::byte* values);

  const Team& team_;
  Device device_;
  Variable fraction_;
  Buckets buckets_;
  BatchProgram applier_;
  std::vector<Tensor> sums_;  // For each bucket.
  Batch sums_by_name_;
  std::vector<bool> is_filled_;
  size_t started_ = 0;
  std::unique_ptr<Exchange> exchange_;  // Last, so that it stops before `sums_` are freed.
};

}  // namespace weft
