// A fused region with reductions. A team of threads shares a kept position. When the positions are too few to fill the
// GPU, each is also split among blocks, and the last block to finish combines the parts in a fixed order.
// Needs operands.cuh, kept_lanes, and `visit` and `Totals` from the region's code.

struct Parameters {
  Operands operands;
  int64 kept_count;
  int64 reduced_count;
  int64 team;
  int64 spacing;    // Of a team's threads: 1 to follow a reduced axis in memory, or else the block's count of teams.
  uint64* parts;    // [reduction, split, kept position, lane], 8 bytes for an element of any type.
  uint32* tickets;  // One for each block of a split; zero between launches.
};

template <class T>
DEVICE volatile T& part_of(const Parameters& p, int reduction, int split, Index kept, int lane) {
  const int64 position = (int64(reduction) * gridDim.y + split) * p.kept_count + kept;
  return *reinterpret_cast<volatile T*>(p.parts + position * kept_lanes + lane);
}

DEVICE bool is_last_to_finish(uint32* ticket) {
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    is_last = atomicInc(ticket, gridDim.y - 1) == gridDim.y - 1;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

DEVICE void run(const Parameters& p) {
  const int team = int(p.team);
  const int spacing = int(p.spacing);
  const int member = threadIdx.x / spacing % team;
  const int slot = spacing == 1 ? threadIdx.x / team : threadIdx.x % spacing;
  const Index kept = Index(blockIdx.x) * (block_size / team) + slot;
  const bool is_live = kept < p.kept_count;
  const Place origin = advance<0, kept_rank>(p.operands, {}, is_live ? kept : 0);
  const auto share = [&](auto& total, int) { total.share(team, spacing); };

  Totals totals;
  const Index end = is_live ? Index(p.reduced_count) : 0;
#pragma unroll 4
  for (Index i = Index(blockIdx.y) * team + member; i < end; i += Index(gridDim.y) * team) {
    visit(p.operands, advance<kept_rank, rank>(p.operands, origin, i), totals);
  }
  totals.for_each(share);

  if (gridDim.y > 1) {
    totals.for_each([&]<class Each>(Each& total, int reduction) {
      for (int lane = 0; lane < kept_lanes && is_live && member == 0; ++lane) {
        part_of<typename Each::Element>(p, reduction, blockIdx.y, kept, lane) = total.values[lane];
      }
    });
    if (!is_last_to_finish(p.tickets + blockIdx.x)) return;
    totals = Totals();
#pragma unroll 4
    for (int split = member; split < (is_live ? int(gridDim.y) : 0); split += team) {
      totals.for_each([&]<class Each>(Each& total, int reduction) {
        for (int lane = 0; lane < kept_lanes; ++lane) {
          total.add(lane, part_of<typename Each::Element>(p, reduction, split, kept, lane));
        }
      });
    }
    totals.for_each(share);
  }
  if (!is_live || member != 0) return;
  totals.for_each([&]<class Each>(Each& total, int) {
    store<Access::strided, Each::operand>(p.operands, origin, total.rounded());
  });
}
