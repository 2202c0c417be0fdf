#include "weft/kernels/cpu/jobs.h"

#include <vector>

namespace weft::cpu {

// The fork and the join order everything else, so the piles need no ordering of their own.
bool JobQueue::take() {
  for (; visited_ < piles_.size(); ++visited_, has_begun_ = false) {
    Pile& pile = piles_[(static_cast<size_t>(part_) + visited_) % piles_.size()];
    const int64_t least = is_helping() && !has_begun_ ? spared_ : 0;
    for (Pile::Left left = pile.left.load(std::memory_order_relaxed); left.end - left.begin > least;) {
      const Pile::Left rest =
          is_helping() ? Pile::Left{left.begin, left.end - 1} : Pile::Left{left.begin + 1, left.end};
      if (!pile.left.compare_exchange_weak(left, rest, std::memory_order_relaxed)) continue;
      job_ = pile.first + (is_helping() ? rest.end : left.begin);
      has_begun_ = true;
      return true;
    }
  }
  return false;
}

std::span<JobQueue::Pile> piles_for(int parts) {
  thread_local std::vector<JobQueue::Pile> piles;
  if (std::ssize(piles) < parts) piles = std::vector<JobQueue::Pile>(static_cast<size_t>(parts));
  return std::span(piles).first(static_cast<size_t>(parts));
}

}  // namespace weft::cpu
