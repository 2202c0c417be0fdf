// What attention and its gradient share. A team of threads holds one token's vectors for one head in registers, and
// walks the tokens of the other side, so no matrix of scores is ever stored. Neighbouring teams read the same tokens.
// Needs T, team, and the `chunks` of `lanes` columns that each member holds.

#include "offsets.cuh"

using Real = Arithmetic<T>;

// A member's part of a vector, with zeros past its width.
struct Part {
  Real values[chunks * lanes] = {};

  static DEVICE int64 column_of(int chunk) { return (chunk * team + threadIdx.x % team) * lanes; }

  // Sets this to `kept * this + factor * other`.
  DEVICE void blend(Real kept, Real factor, const Part& other) {
#pragma unroll
    for (int i = 0; i < chunks * lanes; ++i) values[i] = kept * values[i] + factor * other.values[i];
  }

  // The whole warp must call this.
  DEVICE Real dot(const Part& other) const {
    Real sum = 0;
#pragma unroll
    for (int i = 0; i < chunks * lanes; ++i) sum += values[i] * other.values[i];
    return team_reduce<reducer::add>(sum, team);
  }
};

// One token in one head. A team with none is idle, but still joins its warp's shuffles.
struct Place {
  int64 token;
  int64 head;
  bool exists;
};

// [tokens, heads, width]
struct Vectors {
  T* first;
  int64 token_stride;
  int64 head_stride;
  int64 column_stride;
  int64 width;

  DEVICE T* at(const Place& place, int64 column) const {
    return first + place.token * token_stride + place.head * head_stride + column * column_stride;
  }

  DEVICE Part load(const Place& place) const {
    Part part;
#pragma unroll
    for (int chunk = 0; chunk < chunks; ++chunk) {
      if (!place.exists || Part::column_of(chunk) >= width) continue;
      const T* address = at(place, Part::column_of(chunk));
      Lanes<T, lanes> loaded;
      if (column_stride == 1) {
        loaded = load_lanes<lanes>(address);
      } else {
        for (int i = 0; i < lanes; ++i) loaded[i] = address[i * column_stride];
      }
      for (int i = 0; i < lanes; ++i) part.values[chunk * lanes + i] = widen(loaded[i]);
    }
    return part;
  }

  // For outputs, whose columns are adjacent.
  DEVICE void store(const Place& place, const Part& part, Real factor) const {
#pragma unroll
    for (int chunk = 0; chunk < chunks; ++chunk) {
      if (!place.exists || Part::column_of(chunk) >= width) continue;
      Lanes<T, lanes> stored;
      for (int i = 0; i < lanes; ++i) stored[i] = cast<T>(factor * part.values[chunk * lanes + i]);
      store_lanes(at(place, Part::column_of(chunk)), stored);
    }
  }
};

// [tokens, heads]
struct Scalars {
  Real* first;
  int64 token_stride;
  int64 head_stride;

  DEVICE Real& at(const Place& place) const { return first[place.token * token_stride + place.head * head_stride]; }
  DEVICE Real load(const Place& place) const { return place.exists ? at(place) : 0; }
  DEVICE void store(const Place& place, Real value) const {
    if (place.exists && threadIdx.x % team == 0) at(place) = value;
  }
};

// A team's own token, and those of the other side that it meets.
struct Walk {
  Place own;
  Tokens others;

  // Every team of a warp takes as many steps as the one with the most.
  template <class Visit>
  DEVICE void for_each(const Visit& visit) const {
    const int64 steps = team_reduce<reducer::maximum>(others.count, warp_size / team, team);
    for (int64 i = 0; i < steps; ++i) visit(Place{others.begin + i, own.head, i < others.count});
  }
};

struct Attention {
  int64 heads;
  int64 is_causal;
  double scale;
  Offsets queries;
  Offsets keys;
  Vectors q;
  Vectors k;
  Vectors v;
  Vectors y;
  Scalars log_sums;

  DEVICE Walk walk_of_query() const {
    const Place query = place_among(queries.tokens);
    if (!query.exists) return {query, {0, 0}};
    const int64 sequence = queries.sequence_of(query.token);
    Tokens seen = keys.of(sequence);
    if (is_causal) seen.count = clamped(seen.count - tokens_after(query, queries.of(sequence)), 0, seen.count);
    return {query, seen};
  }

  DEVICE Walk walk_of_key() const {
    const Place key = place_among(keys.tokens);
    if (!key.exists) return {key, {0, 0}};
    const int64 sequence = keys.sequence_of(key.token);
    const Tokens all = queries.of(sequence);
    const int64 seeing = is_causal ? clamped(tokens_after(key, keys.of(sequence)) + 1, 0, all.count) : all.count;
    return {key, {all.begin + all.count - seeing, seeing}};
  }

  DEVICE Place place_among(int64 tokens) const {
    int64 head = int64(blockIdx.x) * (block_size / team) + threadIdx.x / team;
    if (head >= tokens * heads) return {0, 0, false};
    const int64 token = take_coordinate(head, tokens);
    return {token, head, true};
  }

  static DEVICE int64 tokens_after(const Place& place, const Tokens& sequence) {
    return sequence.begin + sequence.count - 1 - place.token;
  }
};
