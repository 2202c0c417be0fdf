// Fused regions: their launch geometry, and the choice of code that the addresses allow.

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "weft/graph/region.h"
#include "weft/kernels/cuda/iteration.h"
#include "weft/kernels/cuda/kernel.h"
#include "weft/kernels/cuda/region_code.h"

namespace weft::cuda {
namespace {

constexpr int64_t blocks_to_fill_multiprocessor = 4;
// A split costs a second phase, which pays only if it spares each thread some steps.
constexpr int64_t fewest_steps_to_split = 16;
constexpr int64_t fewest_steps_in_split = 4;

// How device/reduce.cuh divides its work.
struct Teams {
  int64_t size = 1;
  int64_t spacing = 1;
  Grid grid;
};

Teams plan_teams(const Iteration& iteration, int multiprocessors) {
  const int64_t kept = position_count(iteration.kept);
  const int64_t reduced = position_count(iteration.reduced);
  const int64_t full_grid = multiprocessors * blocks_to_fill_multiprocessor;
  // Teams grow only until the GPU is full, since sharing a result costs more than looping.
  const int64_t filling_size = team_for(divide_up(2 * full_grid * block_size, kept));
  Teams teams;
  if (iteration.reduces_innermost) {
    teams.size = std::min(team_for(reduced), std::max(filling_size, warp_size));
  } else {
    const int64_t side_by_side = std::min(team_for(kept), warp_size / iteration.lanes);  // 128 bytes of float32.
    teams.size = std::min({team_for(reduced), filling_size, block_size / side_by_side});
    teams.spacing = block_size / teams.size;
  }
  teams.grid.blocks = divide_up(kept, block_size / teams.size);
  const int64_t steps = divide_up(reduced, teams.size);
  if (steps > fewest_steps_to_split) {
    teams.grid.splits = std::clamp<int64_t>(full_grid / teams.grid.blocks, 1, steps / fewest_steps_in_split);
  }
  return teams;
}

// Otherwise a scan's code would change from step to step with the row count, and its steps would not repeat.
bool fills_lanes_for_any_rows(const Dims& domain) {
  return std::ranges::any_of(domain, [](const Dim& size) { return lanes_for(size.known().value_or(1)) > 1; });
}

class Fused final : public Work {
 public:
  // `operands` are the inputs, then the outputs.
  Fused(Gpu& gpu, Region region, const Shape& domain, const std::vector<Layout>& operands, bool allows_lanes = true)
      : gpu_(gpu),
        region_(std::move(region)),
        iteration_(domain, region_.reduced_axes, operands, allows_lanes),
        reduction_count_(std::ranges::count_if(region_.results, [](const auto& each) { return !!each.reduction; })),
        teams_(reduction_count_ == 0 ? Teams{} : plan_teams(iteration_, gpu.properties().multiprocessors)),
        aligned_(gpu, source_for(iteration_.accesses)) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const size_t lanes = iteration_.accesses[i] == Access::packed ? iteration_.lanes : 1;
      alignments_.push_back(std::min<size_t>(lanes * size_of(operands[i].dtype), 16));
    }
    describe_operands();
    if (teams_.grid.splits > 1) {
      const size_t bytes = teams_.grid.blocks * sizeof(uint32_t);
      tickets_ = gpu.allocate(bytes);
      clear(tickets_.get(), bytes, gpu.stream());
    }
  }

  std::string name() const override { return reduction_count_ == 0 ? "cuda map" : "cuda reduce"; }

  size_t scratch_bytes() const override {
    if (teams_.grid.splits == 1) return 0;
    return reduction_count_ * teams_.grid.splits * position_count(iteration_.kept) * kept_lanes() * sizeof(uint64_t);
  }

  void launch(const Arguments& arguments, CUstream stream) override { as_call(arguments)->launch(stream); }

  std::optional<Call> as_call(const Arguments& arguments) override {
    std::vector<std::byte*> addresses(arguments.inputs, arguments.inputs + alignments_.size() - region_.results.size());
    addresses.insert(addresses.end(), arguments.outputs, arguments.outputs + region_.results.size());
    Words words = layout_;
    append(words, addresses);
    const int64_t kept = position_count(iteration_.kept);
    if (reduction_count_ == 0) {
      const int64_t count = kept * position_count(iteration_.reduced);
      words.emplace_back(count);
      return Call{&program_for(addresses), grid_for(count), std::move(words)};
    }
    append(words, Words{kept, position_count(iteration_.reduced), teams_.size, teams_.spacing, arguments.scratch,
                        tickets_.get()});
    return Call{&program_for(addresses), teams_.grid, std::move(words)};
  }

 private:
  int64_t kept_lanes() const { return iteration_.reduces_innermost ? 1 : iteration_.lanes; }

  Source source_for(const std::vector<Access>& accesses) const {
    return Source(reduction_count_ == 0 ? "map" : "reduce")
        .index(iteration_.extent)
        .constant("lanes", iteration_.lanes)
        .constant("kept_lanes", kept_lanes())
        .constant("operand_count", std::ssize(accesses))
        .constant("kept_rank", std::ssize(iteration_.kept))
        .constant("reduced_rank", std::ssize(iteration_.reduced))
        .code("#include \"operands.cuh\"\n")
        .code(region_code(region_, accesses));
  }

  // `Operands` in device/operands.cuh, up to the addresses.
  void describe_operands() {
    std::vector<Iteration::Axis> axes = iteration_.kept;
    axes.insert(axes.end(), iteration_.reduced.begin(), iteration_.reduced.end());
    for (const auto& axis : axes) layout_.emplace_back(axis.size);
    for (size_t operand = 0; operand < alignments_.size(); ++operand) {
      for (const auto& axis : axes) layout_.emplace_back(axis.strides[operand]);
    }
    append(layout_, iteration_.lane_strides);
  }

  const Program& program_for(const std::vector<std::byte*>& addresses) {
    const auto suits = [](const std::byte* address, size_t alignment) { return alignment_of(address) >= alignment; };
    if (std::ranges::equal(addresses, alignments_, suits)) return aligned_;
    if (!unaligned_) {
      std::vector<Access> accesses = iteration_.accesses;
      std::ranges::replace(accesses, Access::packed, Access::strided);
      unaligned_.emplace(gpu_, source_for(accesses));
    }
    return *unaligned_;
  }

  Gpu& gpu_;
  Region region_;
  Iteration iteration_;
  int64_t reduction_count_;
  Teams teams_;
  Program aligned_;
  std::optional<Program> unaligned_;
  std::vector<size_t> alignments_;  // That `aligned_` needs of each operand.
  Words layout_;
  std::shared_ptr<std::byte> tickets_;
};

}  // namespace

WorkPointer make_fused(const Request& request) {
  std::vector<Layout> operands = request.inputs;
  operands.insert(operands.end(), request.outputs.begin(), request.outputs.end());
  const Attributes& attributes = request.node.attributes;
  const Dims& domain = attributes.dims();
  return std::make_unique<Fused>(request.gpu, attributes.region(), request.bindings.evaluate(domain), operands,
                                 !request.is_in_scan() || fills_lanes_for_any_rows(domain));
}

WorkPointer make_copy(Gpu& gpu, const Layout& source, const Layout& target) {
  Region region;
  region.instructions = {{.kind = Region::Instruction::Kind::load, .dtype = source.dtype},
                         {.dtype = target.dtype, .op = ScalarOp::cast}};
  region.results = {{.source = 1, .dtype = target.dtype}};
  return std::make_unique<Fused>(gpu, std::move(region), target.shape, std::vector{source, target});
}

}  // namespace weft::cuda
