#include "weft/runtime/arena_layout.h"

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <utility>

#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr size_t max_arena_bytes = size_t{1} << 60;

// Best fit, with neighbouring gaps joined.
class Heap {
 public:
  size_t allocate(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset, size);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    const size_t offset = take_gap_ending_at(end_);
    end_ = offset + bytes;
    if (end_ > max_arena_bytes) fail("a run needs over {} bytes of memory", max_arena_bytes);
    return offset;
  }

  void release(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (const auto next = gaps_.find(end); next != gaps_.end()) {
      end += next->second;
      remove(next->first, next->second);
    }
    const size_t begin = take_gap_ending_at(offset);
    insert(begin, end - begin);
  }

  size_t end() const { return end_; }

 private:
  void insert(size_t offset, size_t bytes) {
    gaps_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  void remove(size_t offset, size_t bytes) {
    gaps_.erase(offset);
    by_size_.erase({bytes, offset});
  }

  // Where it began, or `end` if there is none.
  size_t take_gap_ending_at(size_t end) {
    const auto next = gaps_.lower_bound(end);
    if (next == gaps_.begin()) return end;
    const auto [offset, bytes] = *std::prev(next);
    if (offset + bytes != end) return end;
    remove(offset, bytes);
    return offset;
  }

  std::map<size_t, size_t> gaps_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

// Gives a freed place only to a buffer of the same size. Threads split such buffers alike, so each line of memory stays
// with one core, where best fit would have the cores take lines from each other's caches.
class Shelves {
 public:
  size_t allocate(size_t bytes) {
    std::vector<size_t>& free = free_[bytes];
    if (free.empty()) return std::exchange(end_, std::min(end_ + bytes, max_arena_bytes));
    const size_t offset = free.back();
    free.pop_back();
    return offset;
  }

  void release(size_t offset, size_t bytes) { free_[bytes].push_back(offset); }
  size_t end() const { return end_; }

 private:
  std::map<size_t, std::vector<size_t>> free_;  // By size.
  size_t end_ = 0;
};

size_t padded(size_t bytes) {
  return (std::max<size_t>(bytes, 1) + arena_alignment - 1) / arena_alignment * arena_alignment;
}

template <class Allocator>
ArenaLayout lay_out_with(const std::vector<Lifetime>& lifetimes) {
  using Ending = std::pair<size_t, size_t>;  // The last step, and the buffer.
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> live;
  Allocator heap;
  ArenaLayout layout;
  for (const Lifetime& lifetime : lifetimes) {
    for (; !live.empty() && live.top().first < lifetime.first_step; live.pop()) {
      heap.release(layout.offsets[live.top().second], padded(lifetimes[live.top().second].bytes));
    }
    live.emplace(lifetime.last_step, layout.offsets.size());
    layout.offsets.push_back(heap.allocate(padded(lifetime.bytes)));
  }
  layout.bytes = heap.end();
  return layout;
}

}  // namespace

ArenaLayout lay_out_arena(const std::vector<Lifetime>& lifetimes, size_t max_roomy_bytes) {
  ArenaLayout roomy = lay_out_with<Shelves>(lifetimes);
  return roomy.bytes <= max_roomy_bytes ? std::move(roomy) : lay_out_with<Heap>(lifetimes);
}

}  // namespace weft
