// For kernels in which a team of threads shares a row. Needs T.

using Real = Arithmetic<T>;

struct Rows {
  int64 count;
  int64 width;
  int64 team;
};

// A thread's part of its team's row. Teams past the last row have no elements, but still join the reductions.
struct Row {
  int64 index;
  int64 begin;
  int64 end;
  int team;
  int member;

  DEVICE explicit Row(const Rows& rows) : team(int(rows.team)), member(threadIdx.x & (team - 1)) {
    index = int64(blockIdx.x) * (block_size / team) + threadIdx.x / team;
    begin = index * rows.width;
    end = index < rows.count ? begin + rows.width : begin;
  }

  // Visits offsets from the first element of the whole tensor.
  template <class Visit>
  DEVICE void for_each(const Visit& visit) const {
    for (int64 i = begin + member; i < end; i += team) visit(i);
  }

  template <class Reducer, class Term>
  DEVICE Real reduce(const Term& term) const {
    Real total = Reducer::template identity<Real>();
    for_each([&](int64 i) { total = Reducer::combine(total, term(i)); });
    return team_reduce<Reducer>(total, team);
  }

  DEVICE bool leads(const Rows& rows) const { return member == 0 && index < rows.count; }
};

// The denominator of a softmax is `exp(peak) * sum`.
struct Denominator {
  Real peak;
  Real sum;

  DEVICE Denominator(const Row& row, const T* x) {
    peak = row.reduce<reducer::maximum>([&](int64 i) { return widen(x[i]); });
    sum = row.reduce<reducer::add>([&](int64 i) { return exp(widen(x[i]) - peak); });
  }
};
