// What pooling and its gradient share. Needs T, lanes (of channels), counts_padding, and what window.cuh needs.

#include "window.cuh"

using Real = Arithmetic<T>;

struct Maxima {
  Lanes<Real, lanes> values;
  Lanes<Index, lanes> positions;  // -1 for a window that lies wholly in the padding.
};

// The first NaN, or else the first greatest element. `x` points at the first channel.
DEVICE Maxima find_maxima(const Geometry& geometry, Index y_position, const T* x, Index channels) {
  Maxima maxima;
  for (int i = 0; i < lanes; ++i) {
    maxima.values[i] = lowest<Real>();
    maxima.positions[i] = -1;
  }
  for_each_tap(geometry, y_position, [&](Index x_position, Index) {
    const auto candidates = load_lanes<lanes>(x + x_position * channels);
    for (int i = 0; i < lanes; ++i) {
      const Real best = maxima.values[i];
      const Real candidate = widen(candidates[i]);
      if (maxima.positions[i] < 0 || (best == best && !(candidate <= best))) {
        maxima.values[i] = candidate;
        maxima.positions[i] = x_position;
      }
    }
  });
  return maxima;
}

template <class Axis>
DEVICE Index taps_along(Index y, int64 x_size) {
  Index count = 0;
  Taps::along<Axis>(y, x_size, [&](Index, Index) { ++count; });
  return count;
}

DEVICE Real divisor_of(const Geometry& geometry, Index y_position) {
  if (counts_padding) return Real(window_places);
  const Point y(y_position, geometry.y);
  const Index taps = taps_along<Axis0>(y.at[0], geometry.x[0]) * taps_along<Axis1>(y.at[1], geometry.x[1]) *
                     taps_along<Axis2>(y.at[2], geometry.x[2]);
  return Real(taps > 0 ? taps : 1);
}

DEVICE void store_rounded(T* target, const Lanes<Real, lanes>& values) {
  Lanes<T, lanes> rounded;
  for (int i = 0; i < lanes; ++i) rounded[i] = cast<T>(values[i]);
  store_lanes(target, rounded);
}
