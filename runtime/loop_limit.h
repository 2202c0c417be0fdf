#pragma once

// Internal: ending a while_loop that would run for ever, as that of a damaged model may.

#include <cstdint>
#include <string>
#include <utility>

#include "weft/graph/node.h"
#include "weft/tensor/text.h"

namespace weft {

// While it lives, a while_loop in a run of this thread fails after so many turns, with those of the loops inside it.
class LoopLimit {
 public:
  // `advice` ends the error.
  LoopLimit(int64_t most_turns, std::string advice)
      : most_turns_(most_turns), advice_(std::move(advice)), outer_(std::exchange(current(), this)) {}
  LoopLimit(const LoopLimit&) = delete;
  LoopLimit& operator=(const LoopLimit&) = delete;
  ~LoopLimit() { current() = outer_; }

  // Lives as long as one loop runs.
  class Counter {
   public:
    explicit Counter(const Node& loop) : loop_(loop) {
      if (limit_ != nullptr && limit_->open_loops_++ == 0) limit_->turns_ = 0;
    }
    Counter(const Counter&) = delete;
    Counter& operator=(const Counter&) = delete;
    ~Counter() {
      if (limit_ != nullptr) --limit_->open_loops_;
    }

    void count_turn() const {
      if (limit_ == nullptr || limit_->turns_++ < limit_->most_turns_) return;
      fail("{}: the loop has not ended after {} turns; {}", describe(loop_), limit_->most_turns_, limit_->advice_);
    }

   private:
    const Node& loop_;
    LoopLimit* limit_ = current();
  };

 private:
  static LoopLimit*& current() {
    static thread_local LoopLimit* limit = nullptr;
    return limit;
  }

  int64_t most_turns_;
  std::string advice_;
  LoopLimit* outer_;
  int64_t turns_ = 0;
  int open_loops_ = 0;
};

}  // namespace weft
