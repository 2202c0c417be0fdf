// How a fused region reaches its inputs and outputs. Needs Index, lanes, operand_count, kept_rank and reduced_rank.

constexpr int rank = kept_rank + reduced_rank;

// The kept axes come first. A position stands for `lanes` neighbours along one axis, whose size and strides allow for
// it.
struct Operands {
  int64 sizes[rank];
  int64 strides[operand_count][rank];
  int64 lane_strides[operand_count];
  void* addresses[operand_count];
};

struct Place {
  Index offsets[operand_count];
};

// Moves `place` by `position`, which counts over the axes from `begin` to `end`.
template <int begin, int end>
DEVICE Place advance(const Operands& operands, Place place, Index position) {
#pragma unroll
  for (int axis = end - 1; axis >= begin; --axis) {
    const Index coordinate = axis == begin ? position : take_coordinate(position, operands.sizes[axis]);
#pragma unroll
    for (int i = 0; i < operand_count; ++i) place.offsets[i] += coordinate * Index(operands.strides[i][axis]);
  }
  return place;
}

// Where the lanes lie: side by side and aligned, all in one element, or anywhere.
enum class Access { packed, uniform, strided };

template <class T, Access access, int operand>
DEVICE Lanes<T, lanes> load(const Operands& operands, const Place& place) {
  const T* first = static_cast<const T*>(operands.addresses[operand]) + place.offsets[operand];
  if (access == Access::packed) return *reinterpret_cast<const Lanes<T, lanes>*>(first);
  Lanes<T, lanes> values;
  for (int i = 0; i < lanes; ++i) {
    values[i] = first[access == Access::uniform ? 0 : i * Index(operands.lane_strides[operand])];
  }
  return values;
}

template <Access access, int operand, class T, int count>
DEVICE void store(const Operands& operands, const Place& place, const Lanes<T, count>& values) {
  T* first = static_cast<T*>(operands.addresses[operand]) + place.offsets[operand];
  if (access == Access::packed) {
    *reinterpret_cast<Lanes<T, count>*>(first) = values;
  } else {
    for (int i = 0; i < count; ++i) first[i * Index(operands.lane_strides[operand])] = values[i];
  }
}

// One reduction's running result, in `count` lanes.
template <class T, class Stored, class Reducer, int output, int count>
struct Total {
  using Element = T;
  static constexpr int operand = output;

  Lanes<T, count> values;

  DEVICE Total() {
    for (int i = 0; i < count; ++i) values[i] = Reducer::template identity<T>();
  }
  DEVICE void add(int lane, T value) { values[lane % count] = Reducer::combine(values[lane % count], value); }
  DEVICE void share(int team, int spacing) {
    for (int i = 0; i < count; ++i) values[i] = team_reduce<Reducer>(values[i], team, spacing);
  }
  DEVICE Lanes<Stored, count> rounded() const {
    Lanes<Stored, count> results;
    for (int i = 0; i < count; ++i) results[i] = cast<Stored>(values[i]);
    return results;
  }
};
