// One pass of a merge sort, in which each element finds its own place. Needs T and is_descending.

struct Parameters {
  const T* x;          // [b, length]
  const int64* order;  // [b, length], sorted within each run. Null in the first pass, which makes the runs.
  int64* result;       // [b, kept]
  int64 count;
  int64 length;
  int64 run_length;
  int64 kept;
};

template <class Key>
DEVICE bool is_less(Key a, Key b) {
  return a < b || (a == a && b != b);
}

// Positions break ties, so no two elements are equal.
DEVICE bool precedes(const T* keys, int64 a, int64 b) {
  const auto low = widen(keys[is_descending ? b : a]);
  const auto high = widen(keys[is_descending ? a : b]);
  return a < b ? !is_less(high, low) : is_less(low, high);
}

DEVICE int64 place_in_run(const Parameters& p, const T* keys, int64 element) {
  const int64 begin = element / p.run_length * p.run_length;
  const int64 end = scalar::minimum(begin + p.run_length, p.length);
  int64 place = begin;
  for (int64 other = begin; other < end; ++other) place += precedes(keys, other, element);
  return place;
}

DEVICE int64 place_in_pair_of_runs(const Parameters& p, const T* keys, const int64* order, int64 position) {
  const int64 own = position / p.run_length;
  const int64 other_begin = (own ^ 1) * p.run_length;
  int64 low = other_begin;
  for (int64 high = scalar::minimum(low + p.run_length, p.length); low < high;) {
    const int64 middle = (low + high) / 2;
    if (precedes(keys, order[middle], order[position])) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return position - own % 2 * p.run_length + low - other_begin;
}

DEVICE void run(const Parameters& p) {
  for_each_index<int64>(p.count, [&](int64 index) {
    int64 row = index;
    const int64 position = take_coordinate(row, p.length);
    const T* keys = p.x + row * p.length;
    const bool is_first = p.order == nullptr;
    const int64 place =
        is_first ? place_in_run(p, keys, position) : place_in_pair_of_runs(p, keys, p.order + row * p.length, position);
    if (place < p.kept) p.result[row * p.kept + place] = is_first ? position : p.order[index];
  });
}
