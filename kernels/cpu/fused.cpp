// Runs a fused region tile by tile: each operation is one vector loop over a tile that stays in the first-level cache.

#include <algorithm>
#include <cstring>
#include <utility>

#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/parallel.h"
#include "weft/kernels/cpu/tile_program.h"
#include "weft/kernels/cpu/tiling.h"

namespace weft::cpu {
namespace {

constexpr int64_t max_tile_bytes = 2048;
constexpr int64_t tiles_per_subtotal = 64;

using Reduction = TileProgram::Reduction;

// What all parts of a run share.
struct Setup {
  TileProgram program;
  Tiling tiling;
  size_t input_count = 0;
  size_t slot_bytes = 0;
  std::vector<uint8_t> is_direct;  // For each operand: whether loops use its memory as it is.

  size_t pointer_count() const { return program.registers.size() + 2 * is_direct.size(); }
  size_t part_bytes() const { return program.slot_count * slot_bytes + cache_aligned(pointer_count() * sizeof(void*)); }
};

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

void fill(std::byte* target, const Element& value, int64_t count, size_t bytes) {
  copy_tile(target, {0, static_cast<ptrdiff_t>(bytes)}, value.data(), {}, 1, count, bytes);
}

// Reduces `count` adjacent runs of `length` elements to one, by halves.
void fold_runs(const Reduction& reduction, std::byte* values, size_t count, size_t length, size_t bytes) {
  for (; count > 1; count -= count / 2) {
    reduction.combine(values, values, values + (count - count / 2) * length * bytes, nullptr, count / 2 * length);
  }
}

// One thread's registers.
class Part {
 public:
  Part(const Setup& setup, const Arguments& arguments, int index, int64_t first_tile)
      : setup_(setup),
        program_(setup.program),
        arguments_(arguments),
        slots_(arguments.scratch + static_cast<size_t>(index) * setup.part_bytes()),
        registers_(reinterpret_cast<std::byte**>(slots_ + program_.slot_count * setup.slot_bytes)),
        gathered_(registers_ + program_.registers.size()),
        cursor_(setup.tiling, first_tile, reinterpret_cast<ptrdiff_t*>(gathered_ + setup.is_direct.size())) {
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

  // Runs `count` tiles of one kept tile, and leaves the results at the start of each reduction's `total`.
  void reduce_tiles(int64_t count) {
    const auto size = static_cast<size_t>(setup_.tiling.tile_size());
    const Tiling& tiling = setup_.tiling;
    const auto rows = static_cast<size_t>(tiling.rows().is_reduced ? tiling.rows().step : cursor_.rows());
    const auto columns = static_cast<size_t>(tiling.columns().is_reduced ? tiling.columns().step : cursor_.columns());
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
    for (const Reduction& reduction : program_.reductions) fold(reduction, rows, columns);
  }

  void add_results_of(int parts) const {
    for (const Reduction& reduction : program_.reductions) {
      std::byte* total = slot_of(reduction.total);
      for (size_t other = 1; other < static_cast<size_t>(parts); ++other) {
        reduction.combine(total, total, total + other * setup_.part_bytes(), nullptr, result_rows() * result_columns());
      }
    }
  }

  void store_results() const {
    for (const Reduction& reduction : program_.reductions) {
      const size_t operand = setup_.input_count + reduction.output;
      const auto bytes = static_cast<ptrdiff_t>(program_.registers[reduction.total].bytes);
      copy_tile(arguments_.outputs[reduction.output] + cursor_.offset(operand), setup_.tiling.strides_of(operand),
                slot_of(reduction.total), {result_columns() * bytes, bytes}, result_rows(), result_columns(), bytes);
    }
  }

 private:
  std::byte* slot_of(size_t index) const { return slots_ + program_.registers[index].slot * setup_.slot_bytes; }
  int64_t result_rows() const { return setup_.tiling.rows().is_reduced ? 1 : cursor_.rows(); }
  int64_t result_columns() const { return setup_.tiling.columns().is_reduced ? 1 : cursor_.columns(); }

  void fill_register(size_t index, const Element& value) {
    fill(registers_[index], value, setup_.tiling.tile_size(), program_.registers[index].bytes);
  }

  void fold(const Reduction& reduction, size_t rows, size_t columns) const {
    std::byte* values = slot_of(reduction.total);
    const size_t bytes = program_.registers[reduction.total].bytes;
    if (setup_.tiling.rows().is_reduced) fold_runs(reduction, values, std::exchange(rows, 1), columns, bytes);
    if (!setup_.tiling.columns().is_reduced) return;
    if (reduction.fold != nullptr) return reduction.fold(values, values, rows, columns);
    for (size_t row = 0; row < rows; ++row) {
      fold_runs(reduction, values + row * columns * bytes, columns, 1, bytes);
      std::memmove(values + row * bytes, values + row * columns * bytes, bytes);
    }
  }

  void load(const TileProgram::Load& load, int64_t rows, int64_t columns) {
    std::byte* source = arguments_.inputs[load.input] + cursor_.offset(load.input);
    if (setup_.is_direct[load.input] != 0) {
      registers_[load.target] = source;
      return;
    }
    // A broadcast operand is the same for many tiles in a row. What a whole tile gathered also serves a shorter one.
    const Tiling& tiling = setup_.tiling;
    const bool has_same_rows = columns == tiling.columns().step || rows == 1;
    if (gathered_[load.input] == source && has_same_rows) return;
    const auto bytes = static_cast<ptrdiff_t>(program_.registers[load.target].bytes);
    copy_tile(registers_[load.target], {columns * bytes, bytes}, source, tiling.strides_of(load.input), rows, columns,
              bytes);
    gathered_[load.input] = rows * columns == tiling.tile_size() ? source : nullptr;
  }

  void run_tile() {
    const int64_t rows = cursor_.rows();
    const int64_t columns = cursor_.columns();
    const auto target_of = [&](const TileProgram::Store& store) {
      return arguments_.outputs[store.output] + cursor_.offset(setup_.input_count + store.output);
    };
    const auto is_direct = [&](const TileProgram::Store& store) {
      return setup_.is_direct[setup_.input_count + store.output] != 0;
    };
    for (const auto& each : program_.loads) load(each, rows, columns);
    for (const auto& store : program_.stores) {
      if (is_direct(store)) registers_[store.source] = target_of(store);
    }
    for (const auto& [loop, target, operands] : program_.calls) {
      loop(registers_[target], registers_[operands[0]], registers_[operands[1]], registers_[operands[2]],
           static_cast<size_t>(rows * columns));
    }
    for (const auto& store : program_.stores) {
      if (is_direct(store)) continue;
      const auto bytes = static_cast<ptrdiff_t>(program_.registers[store.source].bytes);
      copy_tile(target_of(store), setup_.tiling.strides_of(setup_.input_count + store.output), registers_[store.source],
                {columns * bytes, bytes}, rows, columns, bytes);
    }
  }

  const Setup& setup_;
  const TileProgram& program_;
  const Arguments& arguments_;
  std::byte* slots_;
  std::byte** registers_;
  std::byte** gathered_;  // For each input, where its register was last filled from.
  TileCursor cursor_;
};

class FusedKernel final : public Kernel {
 public:
  FusedKernel(const Signature& signature, int threads)
      : region_(signature.node.attributes.region()), setup_(set_up(signature)) {
    const Tiling& tiling = setup_.tiling;
    const double positions =
        static_cast<double>(tiling.kept_tiles * tiling.reduced_tiles) * static_cast<double>(tiling.tile_size());
    parts_ = parts_for(positions * cost_of(region_), threads);
    splits_results_ = parts_ > 1 && tiling.kept_tiles < 4 * int64_t{parts_} && tiling.reduced_tiles > tiling.kept_tiles;
    if (!splits_results_) parts_ = static_cast<int>(std::min<int64_t>(parts_, tiling.kept_tiles));
  }

  std::string name() const override { return "fused " + to_string(region_); }
  size_t scratch_bytes() const override { return static_cast<size_t>(parts_) * setup_.part_bytes(); }

  void run(const Arguments& arguments) override {
    choose_direct_stores(arguments);
    const Tiling& tiling = setup_.tiling;
    if (splits_results_) {
      for (int64_t kept = 0; kept < tiling.kept_tiles; ++kept) reduce_together(arguments, kept);
      return;
    }
    in_parallel(parts_, [&](int index) {
      const Range share = share_of(tiling.kept_tiles, index, parts_);
      Part part(setup_, arguments, index, share.begin * std::max<int64_t>(tiling.reduced_tiles, 1));
      if (setup_.program.reductions.empty()) return part.run_tiles(share.size());
      for (int64_t kept = share.begin; kept < share.end; ++kept) {
        part.reduce_tiles(tiling.reduced_tiles);
        part.store_results();
        part.next_tile();
      }
    });
  }

 private:
  static Setup set_up(const Signature& signature) {
    TileProgram program(signature.node.attributes.region());
    Tiling tiling(signature, max_tile_bytes / static_cast<int64_t>(std::max<size_t>(program.widest_element, 4)));
    // One line more, so that slots do not all start in the same cache set.
    const size_t slot_bytes = cache_aligned(static_cast<size_t>(tiling.tile_size()) * program.widest_element) + 64;
    std::vector<uint8_t> is_direct(signature.inputs.size() + signature.outputs.size());
    for (const auto& [target, input] : program.loads)
      is_direct[input] = tiling.is_contiguous(input, program.registers[target].bytes);
    return {std::move(program), std::move(tiling), signature.inputs.size(), slot_bytes, std::move(is_direct)};
  }

  // A loop may write straight to an output, unless that is the memory of an input that a later loop reads.
  void choose_direct_stores(const Arguments& arguments) {
    const TileProgram& program = setup_.program;
    for (const auto& store : program.stores) {
      const auto is_clobbered = [&](const TileProgram::Load& load) {
        return arguments.inputs[load.input] == arguments.outputs[store.output] &&
               program.registers[load.target].last_read > store.call;
      };
      const size_t operand = setup_.input_count + store.output;
      setup_.is_direct[operand] = store.call &&
                                  setup_.tiling.is_contiguous(operand, program.registers[store.source].bytes) &&
                                  std::ranges::none_of(program.loads, is_clobbered);
    }
  }

  // Each part reduces its share of the tiles; then the first adds up the others' results, in order.
  void reduce_together(const Arguments& arguments, int64_t kept) const {
    const int64_t tiles = setup_.tiling.reduced_tiles;
    in_parallel(parts_, [&](int index) {
      const Range share = share_of(tiles, index, parts_);
      Part(setup_, arguments, index, kept * tiles + share.begin).reduce_tiles(share.size());
    });
    Part first(setup_, arguments, 0, kept * tiles);
    first.add_results_of(parts_);
    first.store_results();
  }

  const Region& region_;
  Setup setup_;
  int parts_ = 1;
  bool splits_results_ = false;  // Whether the parts share each result, rather than have their own.
};

std::unique_ptr<Kernel> make_fused(const Signature& signature, int threads) {
  return std::make_unique<FusedKernel>(signature, threads);
}

const bool registered = add_kernels({{"fused", make_fused}});

}  // namespace
}  // namespace weft::cpu
