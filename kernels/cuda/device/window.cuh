// A window over three spatial axes. Positions count row-major over [batch, spatial...], and places over the window.
// Needs Index, spatial_rank, and Axis0 to Axis2 with the constants size, stride, dilation and pad.

constexpr Index window_places = Axis0::size * Axis1::size * Axis2::size;

struct Geometry {
  int64 x[3];
  int64 y[3];
};

struct Point {
  Index sample;
  Index at[3];

  DEVICE Point(Index position, const int64* sizes) {
    at[2] = take_coordinate(position, sizes[2]);
    at[1] = spatial_rank > 1 ? take_coordinate(position, sizes[1]) : 0;
    at[0] = spatial_rank > 2 ? take_coordinate(position, sizes[0]) : 0;
    sample = position;
  }

  DEVICE Index position_of(Index i, Index j, Index k, const int64* sizes) const {
    return ((sample * Index(sizes[0]) + i) * Index(sizes[1]) + j) * Index(sizes[2]) + k;
  }
};

// Along one axis: the coordinates of x that `y` sees, and the coordinates of y that see `x`, each with its place.
struct Taps {
  template <class Axis, class Visit>
  static DEVICE void along(Index y, int64 x_size, const Visit& visit) {
    for (Index place = 0; place < Axis::size; ++place) {
      const Index x = y * Axis::stride - Axis::pad + place * Axis::dilation;
      if (x >= 0 && x < Index(x_size)) visit(x, place);
    }
  }
};

struct Observers {
  template <class Axis, class Visit>
  static DEVICE void along(Index x, int64 y_size, const Visit& visit) {
    const Index padded = x + Axis::pad;
    const Index earliest = padded - (Axis::size - 1) * Axis::dilation;
    for (Index y = earliest > 0 ? (earliest + Axis::stride - 1) / Axis::stride : 0;
         y * Axis::stride <= padded && y < Index(y_size); ++y) {
      const Index reach = padded - y * Axis::stride;
      if (reach % Axis::dilation == 0) visit(y, reach / Axis::dilation);
    }
  }
};

template <class Links, class Visit>
DEVICE void for_each_link(const Point& from, const int64* sizes, const Visit& visit) {
  Links::template along<Axis0>(from.at[0], sizes[0], [&](Index i, Index a) {
    Links::template along<Axis1>(from.at[1], sizes[1], [&](Index j, Index b) {
      Links::template along<Axis2>(from.at[2], sizes[2], [&](Index k, Index c) {
        visit(from.position_of(i, j, k, sizes), (a * Axis1::size + b) * Axis2::size + c);
      });
    });
  });
}

// Calls `visit(x_position, place)`, in order.
template <class Visit>
DEVICE void for_each_tap(const Geometry& geometry, Index y_position, const Visit& visit) {
  for_each_link<Taps>(Point(y_position, geometry.y), geometry.x, visit);
}

// Calls `visit(y_position, place)`.
template <class Visit>
DEVICE void for_each_observer(const Geometry& geometry, Index x_position, const Visit& visit) {
  for_each_link<Observers>(Point(x_position, geometry.x), geometry.y, visit);
}
