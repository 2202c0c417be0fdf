#include "weft/training/loss_scale.h"

#include <optional>
#include <unordered_set>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/passes/specialize.h"
#include "weft/training/state.h"
#include "weft/training/used_rows.h"

namespace weft {
namespace {

constexpr double first_scale = 0x1p16;
// A gradient that is not finite at this scale is no overflow. It is applied, and so reported as it is in float32.
constexpr double least_scale = 0x1p-24;
// Gradients that are all zero never overflow, and would let the scale itself do so.
constexpr double greatest_scale = 0x1p40;
constexpr double updates_before_growth = 2000;

Variable all_finite(const std::vector<Update>& updates, const Variables& parameters, const Variables& gradients) {
  std::unordered_set<Variable> lazy;
  for (const Update& update : updates) {
    if (is_lazy(update)) lazy.insert(update.state);
  }
  Variable faults = scalar(0, f32);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::optional<UsedRows> rows = lazy.contains(parameters[i]) ? used_rows(gradients[i]) : std::nullopt;
    faults = faults + sum(cast(logical_not(is_finite(rows ? rows->gradient : gradients[i])), f32));
  }
  return equal(faults, 0);
}

}  // namespace

Variable make_loss_scale() {
  return parameter("loss_scale", Tensor::scalar(first_scale), {.trainable = false, .seed = 0});
}

Variables scaled_gradients(const Operand& loss, const Variables& parameters, const Variable& scale) {
  Variables slopes = gradients({loss}, {cast(scale, loss.dtype())}, parameters, loss.location());
  const CallSite site("loss scaling", loss);
  const Variable inverse = 1 / scale;
  for (Variable& slope : slopes) {
    slope = cast(widen(slope) * cast(inverse, arithmetic_type(slope.dtype())), slope.dtype());
  }
  return slopes;
}

std::vector<Update> skipping_overflow(const std::vector<Update>& updates, const Variables& parameters,
                                      const Variables& gradients, const Variable& scale) {
  // This brings out the state that a gradient transform keeps through `with_update`.
  std::vector<Update> all = specialize({.updates = updates}, Mode::training).updates;
  const CallSite site("loss scaling", Location::current());
  const Variable applies = logical_or(all_finite(all, parameters, gradients), scale <= least_scale);
  for (Update& update : all) update.next = next_if(applies, update);

  const Variable streak = scalar_state("loss_scale.updates");
  const Variable grows = streak + 1 >= updates_before_growth;
  all.push_back({scale, where(applies, where(grows, minimum(scale * 2, greatest_scale), scale), scale / 2)});
  all.push_back({streak, where(logical_and(applies, logical_not(grows)), streak + 1, 0)});
  return all;
}

}  // namespace weft
