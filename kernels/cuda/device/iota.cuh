struct Parameters {
  int64* result;
  int64 count;
  int64 first;
};

DEVICE void run(const Parameters& p) {
  for_each_index<int64>(p.count, [&](int64 i) { p.result[i] = p.first + i; });
}
