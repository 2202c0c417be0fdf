// Needs is_max, input_count, and what pooling.cuh needs.

#include "pooling.cuh"

struct Parameters {
  const T* inputs[input_count];  // x, and perhaps the values to pick from.
  T* y;
  int64 count;  // Of y, in units of `lanes`.
  int64 channels;
  Geometry geometry;
};

DEVICE void run(const Parameters& p) {
  const Index channels = Index(p.channels);
  for_each_index<Index>(p.count, [&](Index unit) {
    Index y_position = unit;
    const Index channel = take_coordinate(y_position, channels / lanes) * lanes;
    const T* values = p.inputs[input_count - 1] + channel;
    Lanes<Real, lanes> result = {};
    if (is_max) {
      const Maxima maxima = find_maxima(p.geometry, y_position, p.inputs[0] + channel, channels);
      for (int i = 0; i < lanes; ++i) {
        if (input_count == 1) {
          result[i] = maxima.values[i];
        } else if (maxima.positions[i] >= 0) {
          result[i] = widen(values[maxima.positions[i] * channels + i]);
        }
      }
    } else {
      for_each_tap(p.geometry, y_position, [&](Index x_position, Index) {
        const auto terms = load_lanes<lanes>(values + x_position * channels);
        for (int i = 0; i < lanes; ++i) result[i] += widen(terms[i]);
      });
      const Real divisor = divisor_of(p.geometry, y_position);
      for (int i = 0; i < lanes; ++i) result[i] /= divisor;
    }
    store_rounded(p.y + unit * lanes, result);
  });
}
