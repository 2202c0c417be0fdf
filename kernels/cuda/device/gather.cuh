// Needs T, Index and lanes, which divides the width.

struct Parameters {
  const T* x;            // [b, rows, width]
  const int64* indices;  // [b, picks]
  T* result;             // [b, picks, width]
  int64 count;           // This and `width` are in units of `lanes`.
  int64 width;
  int64 picks;
  int64 rows;
  IndexCheck check;
};

DEVICE void run(const Parameters& p) {
  for_each_index<Index>(p.count, [&](Index i) {
    Index pick = i;
    const Index column = take_coordinate(pick, p.width);
    const int64 index = p.indices[pick];
    Lanes<T, lanes> values = {};
    if (p.check(index, p.rows)) {
      const Index row = pick / Index(p.picks) * Index(p.rows) + Index(index);
      values = load_lanes<lanes>(p.x + (row * Index(p.width) + column) * lanes);
    }
    store_lanes(p.result + i * lanes, values);
  });
}
