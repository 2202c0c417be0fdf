#pragma once

// Internal: runs a fused region tile by tile. Each stage is one vector loop over a tile that stays in the
// first-level cache.

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/prefetch.h"
#include "weft/kernels/cpu/tile_program.h"
#include "weft/kernels/cpu/tiling.h"

namespace weft::cpu {

inline constexpr int64_t tiles_per_subtotal = 64;
// Between the steps that repeat or fold a tile.
inline constexpr size_t spare_slots = 2;

// A smaller one does not repay compiling.
inline constexpr int64_t least_compiled_tile = 32;

// Less may well be in the second-level cache already.
inline constexpr ptrdiff_t least_prefetched_bytes = 512 * 1024;

// An output of this size would not stay in the caches until it is read.
inline ptrdiff_t least_streamed_bytes() {
  // Virtual machines report none, or that of a whole socket.
  static const ptrdiff_t bytes = std::clamp(sysconf(_SC_LEVEL3_CACHE_SIZE) / 2, 8L << 20, 32L << 20);
  return bytes;
}

// Between an operand's memory and its register.
enum class Route : uint8_t {
  direct,  // Loops use the memory as it is.
  copied,
  streamed,  // Stored past the caches.
};

// What all parts of a run share.
struct TileSetup {
  explicit TileSetup(const Signature& signature)
      : program(signature.node.attributes.region(), true),
        tiling(signature, tile_bytes(program) / widest(), widest()),
        input_count(signature.inputs.size()),
        // The overrun also keeps slots from all starting in the same cache set.
        slot_bytes(cache_aligned(static_cast<size_t>(tiling.tile_size() * widest())) + overrun_bytes) {
    const Region& region = signature.node.attributes.region();
    if (tiling.reduced_tiles == 1 && !program.reductions.empty()) program = TileProgram(region, false);
    if (tiling.tile_size() >= least_compiled_tile) {
      std::vector<bool> is_uniform;
      is_uniform.reserve(input_count);
      for (const Layout& input : signature.inputs) is_uniform.push_back(element_count(input.shape) == 1);
      program.compile(is_uniform);
    }
    for (const Layout& input : signature.inputs) operands.emplace_back(tiling, operands.size(), size_of(input.dtype));
    for (const auto& [source, dtype, reduction] : region.results) {
      operands.push_back(reduction ? TileAccess(tiling, operands.size(), *reduction, dtype)
                                   : TileAccess(tiling, operands.size(), size_of(dtype)));
    }
    // One long loop keeps memory busy by itself.
    const bool is_one_pass = program.stages.size() == 1 && program.stages[0].compiled != nullptr;
    for (size_t index = 0; index < operands.size(); ++index) {
      const TileAccess& access = operands[index];
      routes.push_back(access.is_contiguous() ? Route::direct : Route::copied);
      const bool is_wanted = !is_one_pass && (index < input_count || access.end < least_streamed_bytes());
      if (is_wanted && access.is_compact && access.ahead != 0 && access.end >= least_prefetched_bytes) {
        prefetched.push_back(index);
      }
    }
  }

  // A short program has room for larger tiles, and needs them to hide the time between tiles. A long one needs them to
  // hide the time between its calls.
  static int64_t tile_bytes(const TileProgram& program) {
    return program.slot_count <= 4 || program.calls.size() >= 10 ? 4096 : 2048;
  }

  int64_t widest() const { return static_cast<int64_t>(program.widest_element); }
  size_t pointer_count() const { return program.registers.size() + 2 * operands.size(); }
  size_t all_slot_bytes() const { return (program.slot_count + spare_slots) * slot_bytes; }
  size_t part_bytes() const { return all_slot_bytes() + cache_aligned(pointer_count() * sizeof(void*)); }

  TileProgram program;
  Tiling tiling;
  size_t input_count;
  size_t slot_bytes;
  std::vector<TileAccess> operands;
  std::vector<Route> routes;       // For each operand.
  std::vector<size_t> prefetched;  // The operands whose next tile is fetched during the work on this one.
};

// One thread's registers.
class TileRunner {
 public:
  using Reduction = TileProgram::Reduction;

  TileRunner(const TileSetup& setup, const Arguments& arguments, int index, int64_t first_tile)
      : setup_(setup),
        program_(setup.program),
        arguments_(arguments),
        slots_(arguments.scratch + static_cast<size_t>(index) * setup.part_bytes()),
        registers_(reinterpret_cast<std::byte**>(slots_ + setup.all_slot_bytes())),
        gathered_(registers_ + program_.registers.size()),
        cursor_(setup.tiling, first_tile, reinterpret_cast<ptrdiff_t*>(gathered_ + setup.operands.size())) {
    for (size_t i = 0; i < program_.registers.size(); ++i) registers_[i] = slot_of(i);
    std::fill_n(gathered_, setup.input_count, nullptr);
    for (const auto& [target, value] : program_.literals) fill_register(target, value);
  }

  void next_tile() { cursor_.advance(); }

  // Stops at the last of them.
  void run_tiles(int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if (i != 0) next_tile();
      run_tile();
    }
  }

  // Runs `count` tiles of one kept tile, and leaves their combination in each reduction's `total`.
  void accumulate_tiles(int64_t count) {
    const auto size = static_cast<size_t>(setup_.tiling.tile_size());
    for (int64_t done = 0; done == 0 || done < count; done += tiles_per_subtotal) {
      for (const Reduction& reduction : program_.reductions) {
        registers_[reduction.recent] = slot_of(done == 0 ? reduction.total : reduction.recent);
        fill_register(reduction.recent, reduction.identity);
      }
      if (done != 0) next_tile();
      run_tiles(std::min(tiles_per_subtotal, count - done));
      if (done == 0) continue;
      for (const Reduction& reduction : program_.reductions) {
        reduction.combine(slot_of(reduction.total), slot_of(reduction.total), slot_of(reduction.recent), nullptr, size);
      }
    }
  }

  size_t result_size(const Reduction& reduction) const { return access_of(reduction).own_elements(cursor_.rows()); }

  // The results that `total` gives, until the next call.
  const std::byte* fold(const Reduction& reduction) const {
    const std::byte* values = registers_[reduction.total];
    const size_t bytes = program_.registers[reduction.total].bytes;
    if (values != slot_of(reduction.total)) {
      values = with_overrun(values, operand_in(reduction.total), cursor_.rows() * cursor_.row_size() * bytes);
    }
    return run_steps(access_of(reduction), values, nullptr);
  }

  void store(const Reduction& reduction, const std::byte* results) const {
    const size_t operand = setup_.input_count + reduction.output;
    const TileAccess& access = access_of(reduction);
    if (reduction.round != nullptr) {
      std::byte* rounded = spare_besides(results);
      reduction.round(rounded, results, nullptr, nullptr, result_size(reduction));
      results = rounded;
    }
    if (access.is_compact) {
      std::memmove(tile_of(operand), results, result_size(reduction) * access.bytes);
    } else {
      cursor_.scatter(tile_of(operand), results, operand, access.bytes, true);
    }
  }

  void store_results() const {
    for (const Reduction& reduction : program_.reductions) store(reduction, fold(reduction));
  }

 private:
  std::byte* slot_of(size_t index) const { return slots_ + program_.registers[index].slot * setup_.slot_bytes; }
  std::byte* spare(size_t index) const { return slots_ + (program_.slot_count + index) * setup_.slot_bytes; }
  std::byte* spare_besides(const std::byte* used) const { return spare(used == spare(0) ? 1 : 0); }
  const TileAccess& access_of(const Reduction& reduction) const {
    return setup_.operands[setup_.input_count + reduction.output];
  }
  std::byte* tile_of(size_t operand) const {
    const size_t inputs = setup_.input_count;
    return (operand < inputs ? arguments_.inputs[operand] : arguments_.outputs[operand - inputs]) +
           cursor_.offset(operand);
  }

  // Whose memory a register is, if not its slot.
  size_t operand_in(size_t index) const {
    const auto load = std::ranges::find(program_.loads, index, &TileProgram::Load::target);
    if (load != program_.loads.end()) return load->input;
    return setup_.input_count + std::ranges::find(program_.stores, index, &TileProgram::Store::source)->output;
  }

  void fill_register(size_t index, const Element& value) {
    program_.registers[index].fill(registers_[index], value.data(), static_cast<size_t>(setup_.tiling.tile_size()));
  }

  // The tile, or a copy if it lies too near the end of its operand for a GroupStep.
  const std::byte* with_overrun(const std::byte* tile, size_t operand, size_t bytes) const {
    const ptrdiff_t reach = cursor_.offset(operand) + static_cast<ptrdiff_t>(bytes + overrun_bytes);
    if (reach <= setup_.operands[operand].end) return tile;
    return static_cast<const std::byte*>(std::memcpy(spare(0), tile, bytes));
  }

  // The last step writes to `target`, if there is one.
  const std::byte* run_steps(const TileAccess& access, const std::byte* values, std::byte* target) const {
    const size_t rows = access.own_rows(cursor_.rows());
    for (const GroupStep& step : access.steps) {
      std::byte* next = target != nullptr && &step == &access.steps.back() ? target : spare_besides(values);
      step.loop(step, next, values, rows * step.groups);
      values = next;
    }
    return values;
  }

  void load(const TileProgram::Load& load, int64_t rows, int64_t row_size) {
    std::byte* source = tile_of(load.input);
    if (setup_.routes[load.input] == Route::direct) {
      registers_[load.target] = source;
      return;
    }
    // A broadcast operand is the same for many tiles in a row. What a whole tile gathered also serves a shorter one.
    const Tiling& tiling = setup_.tiling;
    if (gathered_[load.input] == source && row_size == tiling.row_size) return;
    const TileAccess& access = setup_.operands[load.input];
    const size_t bytes = program_.registers[load.target].bytes;
    if (access.is_compact) {
      run_steps(access, with_overrun(source, load.input, access.own_elements(rows) * bytes), registers_[load.target]);
    } else {
      cursor_.gather(registers_[load.target], source, load.input, bytes);
    }
    gathered_[load.input] = rows * row_size == tiling.tile_size() ? source : nullptr;
  }

  // Memory then stays busy while the loops work in the cache.
  void prefetch(size_t share, size_t shares) const {
    for (const size_t operand : setup_.prefetched) {
      const TileAccess& access = setup_.operands[operand];
      prefetch_share(tile_of(operand) + access.ahead, access.own_elements(cursor_.rows()) * access.bytes, share,
                     shares);
    }
  }

  void copy_out(const TileProgram::Store& store, size_t count) const {
    const size_t operand = setup_.input_count + store.output;
    const TileAccess& access = setup_.operands[operand];
    if (setup_.routes[operand] == Route::streamed) {
      stream_bytes(tile_of(operand), registers_[store.source], count * access.bytes);
    } else if (access.is_contiguous()) {
      std::memcpy(tile_of(operand), registers_[store.source], count * access.bytes);
    } else {
      cursor_.scatter(tile_of(operand), registers_[store.source], operand, access.bytes, false);
    }
  }

  void run_stage(const TileProgram::Stage& stage, size_t count) const {
    const size_t done = stage.compiled ? count - count % CompiledLoop::lanes : 0;
    if (done != 0) stage.compiled->run(registers_, done);
    const auto rest_of = [&](size_t index) { return registers_[index] + done * program_.registers[index].bytes; };
    for (size_t index = stage.begin; index < stage.end && done < count; ++index) {
      const TileProgram::Call& call = program_.calls[index];
      call.loop(rest_of(call.target), rest_of(call.operands[0]), rest_of(call.operands[1]), rest_of(call.operands[2]),
                count - done);
    }
  }

  void run_tile() {
    const int64_t rows = cursor_.rows();
    const int64_t row_size = cursor_.row_size();
    const auto count = static_cast<size_t>(rows * row_size);
    const auto is_direct = [&](const TileProgram::Store& store) {
      return setup_.routes[setup_.input_count + store.output] == Route::direct;
    };
    for (const auto& each : program_.loads) load(each, rows, row_size);
    for (const auto& store : program_.stores) {
      if (is_direct(store)) registers_[store.source] = tile_of(setup_.input_count + store.output);
    }
    const bool folds = setup_.tiling.reduced_tiles == 1 && !program_.reductions.empty();
    const size_t stages = program_.stages.size() + (folds ? 1 : 0);
    for (size_t index = 0; const TileProgram::Stage& stage : program_.stages) {
      prefetch(index++, stages);
      run_stage(stage, count);
    }
    // Before the stores, which may overwrite an input.
    if (folds) {
      prefetch(stages - 1, stages);
      store_results();
    }
    for (const auto& store : program_.stores) {
      if (!is_direct(store)) copy_out(store, count);
    }
  }

  const TileSetup& setup_;
  const TileProgram& program_;
  const Arguments& arguments_;
  std::byte* slots_;
  std::byte** registers_;
  std::byte** gathered_;  // For each input, where its register was last filled from.
  TileCursor cursor_;
};

}  // namespace weft::cpu
