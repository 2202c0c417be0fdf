// A thread makes the four numbers of one block of the stream.

#include "philox.cuh"

struct Parameters {
  const uint64* key;
  float* result;
  int64 count;
  uint64 stream;
};

DEVICE void run(const Parameters& p) {
  for_each_index<int64>((p.count + 3) / 4, [&](int64 block) {
    const auto words = philox(p.key[0] ^ p.stream, p.key[1], block);
    for (int i = 0; i < 4; ++i) {
      if (4 * block + i < p.count) p.result[4 * block + i] = unit_float(words[i]);
    }
  });
}
