// Convolution by its definition, for the cases that cuDNN has no engine for. The weight is [out, window..., in /
// groups]. Needs T, direction (0: y, 1: dx, 2: the weight's gradient), and what window.cuh needs.

#include "window.cuh"

using Real = Arithmetic<T>;

struct Parameters {
  T* x;
  T* weight;
  T* y;
  int64 count;  // Of the result.
  int64 y_positions;
  int64 groups;
  int64 group_inputs;
  int64 group_outputs;
  Geometry geometry;

  DEVICE T& x_at(int64 position, int64 group, int64 in) const {
    return x[(position * groups + group) * group_inputs + in];
  }
  DEVICE T& y_at(int64 position, int64 group, int64 out) const {
    return y[(position * groups + group) * group_outputs + out];
  }
  DEVICE T& weight_at(int64 group, int64 out, int64 place, int64 in) const {
    return weight[((group * group_outputs + out) * window_places + place) * group_inputs + in];
  }
};

DEVICE void compute_y(const Parameters& p) {
  for_each_index<Index>(p.count, [&](Index y_position) {
    const Index out = take_coordinate(y_position, p.group_outputs);
    const Index group = take_coordinate(y_position, p.groups);
    Real sum = 0;
    for_each_tap(p.geometry, y_position, [&](Index x_position, Index place) {
      for (Index in = 0; in < p.group_inputs; ++in) {
        sum += widen(p.x_at(x_position, group, in)) * widen(p.weight_at(group, out, place, in));
      }
    });
    p.y_at(y_position, group, out) = cast<T>(sum);
  });
}

DEVICE void compute_dx(const Parameters& p) {
  for_each_index<Index>(p.count, [&](Index x_position) {
    const Index in = take_coordinate(x_position, p.group_inputs);
    const Index group = take_coordinate(x_position, p.groups);
    Real sum = 0;
    for_each_observer(p.geometry, x_position, [&](Index y_position, Index place) {
      for (Index out = 0; out < p.group_outputs; ++out) {
        sum += widen(p.y_at(y_position, group, out)) * widen(p.weight_at(group, out, place, in));
      }
    });
    p.x_at(x_position, group, in) = cast<T>(sum);
  });
}

// A warp sums one element.
DEVICE void compute_weight(const Parameters& p) {
  for_each_index<int64>(p.count * warp_size, [&](int64 group) {
    const int64 member = take_coordinate(group, warp_size);
    const int64 in = take_coordinate(group, p.group_inputs);
    const int64 place = take_coordinate(group, window_places);
    const int64 out = take_coordinate(group, p.group_outputs);
    Real sum = 0;
    for (Index y_position = Index(member); y_position < p.y_positions; y_position += warp_size) {
      for_each_tap(p.geometry, y_position, [&](Index x_position, Index seen) {
        if (seen == place) sum += widen(p.x_at(x_position, group, in)) * widen(p.y_at(y_position, group, out));
      });
    }
    sum = team_reduce<reducer::add>(sum, warp_size);
    if (member == 0) p.weight_at(group, out, place, in) = cast<T>(sum);
  });
}

DEVICE void run(const Parameters& p) {
  if constexpr (direction == 0) compute_y(p);
  if constexpr (direction == 1) compute_dx(p);
  if constexpr (direction == 2) compute_weight(p);
}
