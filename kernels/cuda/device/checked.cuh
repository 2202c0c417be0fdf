#include "offsets.cuh"

struct Parameters {
  const int64* x;
  int64* result;
  int64 count;
  IndexCheck check;
};

DEVICE void run(const Parameters& p) {
  for_each_index<int64>(p.count, [&](int64 i) { p.result[i] = p.x[i]; });
  // One block looks at all the elements, so that the error names the first.
  if (blockIdx.x != 0) return;
  int64 first = p.count;
  for (int64 i = threadIdx.x; i < p.count; i += block_size) {
    if (p.x[i] < 0) first = scalar::minimum(first, i);
  }
  first = team_reduce<reducer::minimum>(first, block_size);
  if (threadIdx.x == 0 && first < p.count) report(p.check, first);
}
