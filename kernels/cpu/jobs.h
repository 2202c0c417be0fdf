#pragma once

// Internal: sharing many jobs among cores that may not be equally fast, as when one has a busy sibling.

#include <atomic>
#include <cstdint>
#include <span>

#include "weft/kernels/cpu/parallel.h"

namespace weft::cpu {

// What one part does: its own jobs in order, and then what others have not begun, from their last job backward.
class JobQueue {
 public:
  // The jobs of a part that nobody has begun, counted from its first.
  struct alignas(64) Pile {
    struct alignas(8) Left {
      uint32_t begin = 0;
      uint32_t end = 0;
    };
    std::atomic<Left> left;
    int64_t first = 0;
  };

  // With no help.
  JobQueue(int part, Range jobs) : part_(part), own_(jobs) {}
  JobQueue(int part, std::span<Pile> piles, int64_t spared) : part_(part), piles_(piles), spared_(spared) {}

  // Moves to the next job, and says whether there is one.
  bool advance() { return piles_.empty() ? (job_ = own_.begin++) < own_.end : take(); }

  int64_t job() const { return job_; }
  int part() const { return part_; }
  bool is_helping() const { return visited_ != 0; }

 private:
  bool take();

  int part_;
  Range own_;
  std::span<Pile> piles_;
  int64_t spared_ = 0;
  size_t visited_ = 0;      // How many piles it has finished with.
  bool has_begun_ = false;  // On the present one.
  int64_t job_ = 0;
};

// The calling thread's, until its next call.
std::span<JobQueue::Pile> piles_for(int parts);

// Calls `body(queue)` for each part, whose own jobs are `own_jobs(part)`. It must not throw, nor share jobs in its
// turn. A job's result must not depend on the part that does it, so that results repeat. Nobody begins to help a part
// that has no more than `spared` jobs left, which is what the helper's set-up would take.
template <class OwnJobs, class Body>
void share_jobs(int parts, const OwnJobs& own_jobs, int64_t spared, const Body& body) {
  const int64_t count = own_jobs(parts - 1).end;
  const bool helps = parts > 1 && count > parts * (spared + 1) && count <= UINT32_MAX;
  const std::span<JobQueue::Pile> piles = helps ? piles_for(parts) : std::span<JobQueue::Pile>();
  for (int part = 0; JobQueue::Pile& pile : piles) {
    const Range jobs = own_jobs(part++);
    pile.first = jobs.begin;
    pile.left.store({0, static_cast<uint32_t>(jobs.size())}, std::memory_order_relaxed);
  }
  in_parallel(parts, [&, piles, helps, spared](int part) {
    JobQueue queue = helps ? JobQueue(part, piles, spared) : JobQueue(part, own_jobs(part));
    body(queue);
  });
}

// For `count` jobs of about one size.
template <class Body>
void share_even_jobs(int parts, int64_t count, int64_t spared, const Body& body) {
  share_jobs(parts, [=](int part) { return share_of(count, part, parts); }, spared, body);
}

}  // namespace weft::cpu
