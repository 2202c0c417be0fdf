#include "offsets.cuh"

struct Parameters {
  int64* ids;
  Offsets offsets;
};

DEVICE void run(const Parameters& p) {
  p.offsets.verify();
  for_each_index<int64>(p.offsets.tokens, [&](int64 token) { p.ids[token] = p.offsets.sequence_of(token); });
}
