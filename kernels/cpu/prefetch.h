#pragma once

// Internal: asking for memory before it is needed.

#include <cstddef>
#include <cstdint>

namespace weft::cpu {

// Also takes the line away from other cores. The compiler's built-in does so only if told that the processor can.
inline void prefetch_for_writing(const void* address) {
#ifdef __x86_64__
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Fetches share `step` of `steps` of a span, which need not be valid memory. Called between pieces of arithmetic, it
// hides the wait that the first loop over the span would otherwise have.
inline void prefetch_share(const void* start, size_t bytes, size_t step, size_t steps) {
  constexpr size_t line = 64;
  const size_t share = (bytes / line + steps) / steps * line;
  const uintptr_t first = reinterpret_cast<uintptr_t>(start);
  for (size_t at = step * share; at < (step + 1) * share && at < bytes; at += line) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + at), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }
}

}  // namespace weft::cpu
