// A team of threads shares each result, and neighbouring threads read neighbouring columns. Needs T and Reducer.

#include "offsets.cuh"

struct Parameters {
  const T* x;  // [tokens, width]
  T* result;   // [sequences, width]
  int64 width;
  int64 team;
  Offsets offsets;
};

DEVICE void run(const Parameters& p) {
  p.offsets.verify();
  const int teams = block_size / int(p.team);
  const int member = threadIdx.x / teams;
  const int64 index = int64(blockIdx.x) * teams + threadIdx.x % teams;
  int64 sequence = index;
  const int64 column = take_coordinate(sequence, p.width);
  const Tokens tokens = p.offsets.of(sequence);
  auto total = Reducer::identity<Arithmetic<T>>();
  for (int64 i = member; i < tokens.count; i += p.team) {
    total = Reducer::combine(total, widen(p.x[(tokens.begin + i) * p.width + column]));
  }
  total = team_reduce<Reducer>(total, int(p.team), teams);
  if (member == 0 && sequence < p.offsets.sequences) p.result[index] = cast<T>(total);
}
