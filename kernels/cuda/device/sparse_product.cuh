// Adds into sums that start as zeros. Needs T and uses_atomics.

struct Parameters {
  const T* values;
  const int64* rows;
  const int64* columns;
  const T* b;           // [depth, width]
  Arithmetic<T>* sums;  // [height, width]
  int64 entries;
  int64 height;
  int64 depth;
  int64 width;
  int64 owners;  // With atomics, of an entry each. Without, of every `owners`th row, and then a power of two.
  IndexCheck check;
};

DEVICE void add_entry(const Parameters& p, int64 entry, int64 column) {
  if (!p.check(p.rows[entry], p.height) || !p.check(p.columns[entry], p.depth)) return;
  const auto term = widen(p.values[entry]) * widen(p.b[p.columns[entry] * p.width + column]);
  Arithmetic<T>* sum = p.sums + p.rows[entry] * p.width + column;
  if constexpr (uses_atomics) {
    atomicAdd(sum, term);
  } else {
    *sum += term;
  }
}

DEVICE void run(const Parameters& p) {
  for_each_index<int64>(p.owners * p.width, [&](int64 owner) {
    const int64 column = take_coordinate(owner, p.width);
    if (uses_atomics) return add_entry(p, owner, column);
    for (int64 entry = 0; entry < p.entries; ++entry) {
      if ((p.rows[entry] & (p.owners - 1)) == owner) add_entry(p, entry, column);
    }
  });
}
