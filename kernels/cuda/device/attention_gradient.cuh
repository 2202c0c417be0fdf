// One launch gives dq, and a second dk and dv, so that each sum has one owner and needs no atomics. Both compute the
// weights again. Needs is_for_keys, and what heads.cuh does.

#include "heads.cuh"

struct Parameters : Attention {
  Vectors dy;
  Vectors dq;
  Vectors dk;
  Vectors dv;
  Scalars mean_slopes;  // From the first launch to the second: dy . y.
};

DEVICE Real weight_of(const Parameters& p, const Part& q, const Part& k, Real log_sum) {
  return exp(Real(p.scale) * q.dot(k) - log_sum);
}

DEVICE void run_for_queries(const Parameters& p) {
  p.queries.verify();
  p.keys.verify();
  const Walk walk = p.walk_of_query();
  const Part q = p.q.load(walk.own);
  const Part dy = p.dy.load(walk.own);
  const Real log_sum = p.log_sums.load(walk.own);
  Real mean_slope = 0;
  if constexpr (is_half<T>) {
    // y is rounded too coarsely for the difference below.
    walk.for_each([&](const Place& key) {
      const Real weight = weight_of(p, q, p.k.load(key), log_sum);
      const Real slope = dy.dot(p.v.load(key));
      if (key.exists) mean_slope += weight * slope;
    });
  } else {
    mean_slope = dy.dot(p.y.load(walk.own));
  }
  Part dq;
  walk.for_each([&](const Place& key) {
    const Part k = p.k.load(key);
    const Real slope = dy.dot(p.v.load(key));
    const Real weight = weight_of(p, q, k, log_sum);
    if (key.exists) dq.blend(1, weight * (slope - mean_slope), k);
  });
  p.dq.store(walk.own, dq, Real(p.scale));
  p.mean_slopes.store(walk.own, mean_slope);
}

DEVICE void run_for_keys(const Parameters& p) {
  const Walk walk = p.walk_of_key();
  const Part k = p.k.load(walk.own);
  const Part v = p.v.load(walk.own);
  Part dk;
  Part dv;
  walk.for_each([&](const Place& query) {
    const Part q = p.q.load(query);
    const Part dy = p.dy.load(query);
    const Real mean_slope = p.mean_slopes.load(query);
    const Real weight = weight_of(p, q, k, p.log_sums.load(query));
    const Real slope = dy.dot(v);
    if (!query.exists) return;
    dk.blend(1, weight * (slope - mean_slope), q);
    dv.blend(1, weight, dy);
  });
  p.dk.store(walk.own, dk, Real(p.scale));
  p.dv.store(walk.own, dv, 1);
}

DEVICE void run(const Parameters& p) { is_for_keys ? run_for_keys(p) : run_for_queries(p); }
