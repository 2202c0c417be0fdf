// Adds into sums that start as zeros. Needs T, Index and uses_atomics.

struct Parameters {
  const T* updates;      // [batch, picks, width]
  const int64* indices;  // [batch, picks]
  Arithmetic<T>* sums;   // [batch, rows, width]
  int64 batch;
  int64 picks;
  int64 rows;
  int64 width;
  int64 owners;  // A power of two.
  IndexCheck check;
};

template <class Sum>
DEVICE void add_atomically(const Parameters& p, Sum* sums) {
  for_each_index<Index>(p.batch * p.picks * p.width, [&](Index i) {
    Index pick = i;
    const Index column = take_coordinate(pick, p.width);
    if (!p.check(p.indices[pick], p.rows)) return;
    const Index row = pick / Index(p.picks) * Index(p.rows) + Index(p.indices[pick]);
    if constexpr (uses_atomics) {
      using Atom = Wrapping<Sum>;
      atomicAdd(reinterpret_cast<Atom*>(sums + row * Index(p.width) + column), Atom(widen(p.updates[i])));
    }
  });
}

// A thread owns one column of every `owners`th row, and reads all the indices in order.
DEVICE void add_in_order(const Parameters& p) {
  for_each_index<int64>(p.batch * p.owners * p.width, [&](int64 sample) {
    const int64 column = take_coordinate(sample, p.width);
    const int64 owner = take_coordinate(sample, p.owners);
    for (int64 pick = sample * p.picks; pick < (sample + 1) * p.picks; ++pick) {
      const int64 index = p.indices[pick];
      if ((index & (p.owners - 1)) != owner || !p.check(index, p.rows)) continue;
      auto& sum = p.sums[(sample * p.rows + index) * p.width + column];
      sum = scalar::add(sum, widen(p.updates[pick * p.width + column]));
    }
  });
}

DEVICE void run(const Parameters& p) { uses_atomics ? add_atomically(p, p.sums) : add_in_order(p); }
