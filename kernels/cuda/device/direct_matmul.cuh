// A matmul by its definition, for the cases that cuBLASLt has no kernel for, such as integers. Needs T.

struct Matrix {
  const T* first;
  int64 batch_stride;
  int64 row_stride;
  int64 column_stride;

  DEVICE Arithmetic<T> at(int64 sample, int64 row, int64 column) const {
    return widen(first[sample * batch_stride + row * row_stride + column * column_stride]);
  }
};

struct Parameters {
  Matrix a;
  Matrix b;
  const T* bias;  // May be null.
  T* result;
  int64 count;
  int64 m;
  int64 n;
  int64 k;
};

DEVICE void run(const Parameters& p) {
  for_each_index<int64>(p.count, [&](int64 index) {
    int64 sample = index;
    const int64 column = take_coordinate(sample, p.n);
    const int64 row = take_coordinate(sample, p.m);
    Arithmetic<T> sum = 0;
    for (int64 i = 0; i < p.k; ++i) {
      sum = scalar::add(sum, scalar::multiply(p.a.at(sample, row, i), p.b.at(sample, i, column)));
    }
    p.result[index] = cast<T>(p.bias == nullptr ? sum : scalar::add(sum, widen(p.bias[column])));
  });
}
