#pragma once

// Internal: splitting work among the threads of OpenMP, which oneDNN uses too.

#include <algorithm>
#include <cstdint>

namespace weft::cpu {

// Sets the size of the calling thread's team while it lives.
class ThreadBudget {
 public:
  explicit ThreadBudget(int threads);
  ThreadBudget(const ThreadBudget&) = delete;
  ThreadBudget& operator=(const ThreadBudget&) = delete;
  ~ThreadBudget();

 private:
  int previous_;
};

// How many parts are worth a fork and a join, for `work` in units of about one vector lane's operation.
inline int parts_for(double work, int threads) {
  constexpr double least_work = 24'000;
  return static_cast<int>(std::clamp<double>(work / least_work, 1, threads));
}

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// Part `part` of [0, count), split evenly.
inline Range share_of(int64_t count, int64_t part, int64_t parts) {
  const auto edge = [&](int64_t index) { return count / parts * index + count % parts * index / parts; };
  return {edge(part), edge(part + 1)};
}

void run_parts(int parts, void (*call)(const void* body, int part), const void* body);

// Calls `body(part)` for each part, in parallel. It must not throw. What a part does depends on its number and never on
// its thread, so results repeat.
template <class Body>
void in_parallel(int parts, const Body& body) {
  if (parts == 1) return body(0);
  run_parts(parts, [](const void* erased, int part) { (*static_cast<const Body*>(erased))(part); }, &body);
}

// Calls `body(range)` on even shares of [0, count).
template <class Body>
void for_shares(int64_t count, int parts, const Body& body) {
  in_parallel(parts, [&](int part) { body(share_of(count, part, parts)); });
}

}  // namespace weft::cpu
