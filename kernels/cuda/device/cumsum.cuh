// A thread takes one piece of one line. Where lines have several pieces, a first launch sums each. Needs T.

using Sum = Either<is_float<Arithmetic<T>>, double, uint64>;

struct Parameters {
  const T* x;   // [b, length, width]
  T* result;    // Null in the first launch.
  Sum* totals;  // [b, pieces, width]
  int64 count;  // Of the totals.
  int64 length;
  int64 width;
  int64 pieces;
  int64 piece_length;
};

DEVICE void run(const Parameters& p) {
  for_each_index<int64>(p.count, [&](int64 index) {
    int64 sample = index;
    const int64 column = take_coordinate(sample, p.width);
    const int64 piece = take_coordinate(sample, p.pieces);
    Sum sum = 0;
    for (int64 back = p.result == nullptr ? 0 : piece; back > 0; --back) sum += p.totals[index - back * p.width];
    const int64 end = scalar::minimum((piece + 1) * p.piece_length, p.length);
    for (int64 i = piece * p.piece_length; i < end; ++i) {
      const int64 offset = (sample * p.length + i) * p.width + column;
      sum += cast<Sum>(p.x[offset]);
      if (p.result != nullptr) p.result[offset] = cast<T>(sum);
    }
    if (p.result == nullptr) p.totals[index] = sum;
  });
}
