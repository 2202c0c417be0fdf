// A fused region with no reduction. Needs operands.cuh, and `visit` and `Totals` from the region's code.

struct Parameters {
  Operands operands;
  int64 count;
};

DEVICE void run(const Parameters& p) {
  Totals none;
  for_each_index<Index>(p.count, [&](Index i) { visit(p.operands, advance<0, rank>(p.operands, {}, i), none); });
}
