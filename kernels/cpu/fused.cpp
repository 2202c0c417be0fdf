// Shares the tiles of a fused region among threads.

#include <algorithm>
#include <cstring>

#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/parallel.h"
#include "weft/kernels/cpu/tile_runner.h"

namespace weft::cpu {
namespace {

using Reduction = TileProgram::Reduction;

// Of one position, counting an addition as 1.
double cost_of(const Region& region) {
  auto cost = static_cast<double>(region.results.size());
  for (const Region::Instruction& instruction : region.instructions) {
    const bool is_function =
        instruction.kind == Region::Instruction::Kind::compute && info_of(instruction.op).domain == Domain::floats;
    cost += is_function ? 8 : 1;
  }
  return cost;
}

class FusedKernel final : public Kernel {
 public:
  FusedKernel(const Signature& signature, int threads)
      : region_(signature.node.attributes.region()), setup_(signature) {
    const int64_t kept = setup_.tiling.kept_tiles;
    const int64_t reduced = setup_.tiling.reduced_tiles;
    const double positions = static_cast<double>(kept * reduced) * static_cast<double>(setup_.tiling.tile_size());
    parts_ = parts_for(positions * cost_of(region_), threads);
    // Enough jobs to share evenly. Where they allow, a part has the same rows as in an elementwise kernel.
    if (kept < 4 * int64_t{parts_} && reduced > 1) {
      slices_ = std::min({int64_t{parts_}, reduced, ceil_div(16 * int64_t{parts_}, kept)});
    }
    parts_ = static_cast<int>(std::min<int64_t>(parts_, kept * slices_));
  }

  std::string name() const override { return "fused " + to_string(region_); }
  size_t scratch_bytes() const override {
    return subtotal_offset(slices_ > 1 ? slices_ * setup_.tiling.kept_tiles : 0, 0);
  }

  void run(const Arguments& arguments) override {
    route_stores(arguments);
    const bool streams = std::ranges::count(setup_.routes, Route::streamed) != 0;
    in_parallel(parts_, [&](int index) {
      slices_ > 1 ? reduce_slices(arguments, index) : run_results(arguments, index);
      if (streams) end_streaming();
    });
    if (slices_ == 1) return;
    const Tiling& tiling = setup_.tiling;
    const int adders = parts_for(static_cast<double>(slices_ * tiling.kept_tiles * tiling.tile_size()), parts_);
    in_parallel(adders, [&](int index) { add_slices(arguments, index, adders); });
  }

 private:
  // A loop may write straight to an output, unless that is the memory of an input that is read later.
  void route_stores(const Arguments& arguments) {
    const TileProgram& program = setup_.program;
    for (const auto& store : program.stores) {
      const size_t operand = setup_.input_count + store.output;
      const TileAccess& access = setup_.operands[operand];
      bool is_in_place = false;
      bool is_direct = store.call && access.is_contiguous();
      for (const auto& load : program.loads) {
        if (arguments.inputs[load.input] != arguments.outputs[store.output]) continue;
        is_in_place = true;
        is_direct = is_direct && program.registers[load.target].last_read <= store.call;
      }
      if (is_in_place) std::erase(setup_.prefetched, operand);  // Its input is fetched.
      const bool streams = access.is_contiguous() && !is_in_place && access.end >= least_streamed_bytes();
      setup_.routes[operand] = streams ? Route::streamed : is_direct ? Route::direct : Route::copied;
    }
  }

  void run_results(const Arguments& arguments, int index) const {
    const Tiling& tiling = setup_.tiling;
    const Range share = share_of(tiling.kept_tiles, index, parts_);
    TileRunner part(setup_, arguments, index, share.begin * std::max<int64_t>(tiling.reduced_tiles, 1));
    if (tiling.reduced_tiles == 1) return part.run_tiles(share.size());
    for (int64_t kept = share.begin; kept < share.end; ++kept) {
      part.accumulate_tiles(tiling.reduced_tiles);
      part.store_results();
      part.next_tile();
    }
  }

  // In the scratch, after the parts. A job is one slice of one kept tile.
  size_t subtotal_offset(int64_t job, size_t reduction) const {
    const size_t index = static_cast<size_t>(job) * setup_.program.reductions.size() + reduction;
    return static_cast<size_t>(parts_) * setup_.part_bytes() + index * setup_.slot_bytes;
  }

  void reduce_slices(const Arguments& arguments, int index) const {
    const Tiling& tiling = setup_.tiling;
    const Range jobs = share_of(slices_ * tiling.kept_tiles, index, parts_);
    for (int64_t job = jobs.begin; job < jobs.end; ++job) {
      const Range slice = share_of(tiling.reduced_tiles, job / tiling.kept_tiles, slices_);
      TileRunner part(setup_, arguments, index, job % tiling.kept_tiles * tiling.reduced_tiles + slice.begin);
      part.accumulate_tiles(slice.size());
      for (size_t i = 0; const Reduction& reduction : setup_.program.reductions) {
        std::memcpy(arguments.scratch + subtotal_offset(job, i++), part.fold(reduction),
                    part.result_size(reduction) * setup_.program.registers[reduction.total].bytes);
      }
    }
  }

  // In the order of the slices, whichever thread does it.
  void add_slices(const Arguments& arguments, int index, int parts) const {
    const Tiling& tiling = setup_.tiling;
    const Range share = share_of(tiling.kept_tiles, index, parts);
    for (int64_t kept = share.begin; kept < share.end; ++kept) {
      const TileRunner part(setup_, arguments, index, kept * tiling.reduced_tiles);
      for (size_t i = 0; i < setup_.program.reductions.size(); ++i) {
        const Reduction& reduction = setup_.program.reductions[i];
        std::byte* total = arguments.scratch + subtotal_offset(kept, i);
        for (int64_t slice = 1; slice < slices_; ++slice) {
          const std::byte* other = arguments.scratch + subtotal_offset(slice * tiling.kept_tiles + kept, i);
          reduction.combine(total, total, other, nullptr, part.result_size(reduction));
        }
        part.store(reduction, total);
      }
    }
  }

  const Region& region_;
  TileSetup setup_;
  int parts_ = 1;
  int64_t slices_ = 1;  // How many jobs share the reduced tiles of each result.
};

std::unique_ptr<Kernel> make_fused(const Signature& signature, int threads) {
  return std::make_unique<FusedKernel>(signature, threads);
}

const bool registered = add_kernels({{"fused", make_fused}});

}  // namespace
}  // namespace weft::cpu
