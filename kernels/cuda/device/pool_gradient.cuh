// Each element of dx gathers from the windows that see it, so nothing is atomic. Needs what pool.cuh needs.

#include "pooling.cuh"

struct Parameters {
  const T* inputs[input_count];  // dy, and for a maximum x.
  T* dx;
  int64 count;  // Of dx, in units of `lanes`.
  int64 channels;
  Geometry geometry;
};

DEVICE void run(const Parameters& p) {
  const Index channels = Index(p.channels);
  for_each_index<Index>(p.count, [&](Index unit) {
    Index x_position = unit;
    const Index channel = take_coordinate(x_position, channels / lanes) * lanes;
    Lanes<Real, lanes> result = {};
    for_each_observer(p.geometry, x_position, [&](Index y_position, Index) {
      const auto dy = load_lanes<lanes>(p.inputs[0] + y_position * channels + channel);
      if (is_max) {
        const Maxima maxima = find_maxima(p.geometry, y_position, p.inputs[input_count - 1] + channel, channels);
        for (int i = 0; i < lanes; ++i) {
          if (maxima.positions[i] == x_position) result[i] += widen(dy[i]);
        }
      } else {
        const Real divisor = divisor_of(p.geometry, y_position);
        for (int i = 0; i < lanes; ++i) result[i] += widen(dy[i]) / divisor;
      }
    });
    store_rounded(p.dx + unit * lanes, result);
  });
}
