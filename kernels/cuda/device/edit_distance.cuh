// A block takes a pair, and fills its table by antidiagonals. It keeps the latest cell (i, j) of each diagonal j - i.

#include "offsets.cuh"

struct Parameters {
  const int64* a;
  const int64* b;
  int64* distances;
  int64* diagonals;  // A pair has one more than it has tokens.
  Offsets a_offsets;
  Offsets b_offsets;
};

DEVICE void run(const Parameters& p) {
  p.a_offsets.verify();
  p.b_offsets.verify();
  const Tokens a = p.a_offsets.of(blockIdx.x);
  const Tokens b = p.b_offsets.of(blockIdx.x);
  int64* latest = p.diagonals + a.begin + b.begin + blockIdx.x + a.count;
  for (int64 d = threadIdx.x - a.count; d <= b.count; d += block_size) latest[d] = scalar::abs(d);
  __syncthreads();
  for (int64 sum = 2; sum <= a.count + b.count; ++sum) {
    const int64 last = scalar::minimum(a.count, sum - 1);
    for (int64 i = scalar::maximum(int64(1), sum - b.count) + threadIdx.x; i <= last; i += block_size) {
      const int64 j = sum - i;
      const int64 replaced = latest[j - i] + (p.a[a.begin + i - 1] != p.b[b.begin + j - 1]);
      latest[j - i] = scalar::minimum(replaced, scalar::minimum(latest[j - i - 1], latest[j - i + 1]) + 1);
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) p.distances[blockIdx.x] = latest[b.count - a.count];
}
