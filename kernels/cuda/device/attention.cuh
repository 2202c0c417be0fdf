// A softmax that is rescaled whenever a score passes the greatest so far. Needs what heads.cuh does.

#include "heads.cuh"

using Parameters = Attention;

DEVICE void run(const Parameters& p) {
  p.queries.verify();
  p.keys.verify();
  const Walk walk = p.walk_of_query();
  const Part q = p.q.load(walk.own);
  Part y;
  Real peak = lowest<Real>();
  Real total = 0;
  walk.for_each([&](const Place& key) {
    const Part v = p.v.load(key);
    const Real score = Real(p.scale) * q.dot(p.k.load(key));
    if (!key.exists) return;
    const Real smaller = exp(-fabs(score - peak));
    const Real kept = score > peak ? smaller : 1;
    const Real weight = score > peak ? 1 : smaller;
    y.blend(kept, weight, v);
    total = kept * total + weight;
    peak = scalar::maximum(peak, score);
  });
  p.y.store(walk.own, y, walk.others.count == 0 ? 0 : 1 / total);
  p.log_sums.store(walk.own, peak + log(total));
}
