#include "weft/training/brake.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "weft/graph/ops/building.h"
#include "weft/graph/passes/specialize.h"
#include "weft/tensor/text.h"
#include "weft/training/state.h"

namespace weft {

Brake::Brake(Variable total_loss) : total_loss_(std::move(total_loss)), discarded_(scalar_state("discarded_steps")) {}

Graph Brake::applied_to(const Graph& graph) const {
  // This brings out the state that a gradient transform keeps through `with_update`.
  Graph braked = specialize(graph, Mode::training);
  const CallSite site("the check that the loss is finite", Location::current());
  Variable goes_on = equal(discarded_, 0);
  if (!braked.outputs.empty()) {
    braked.outputs.front() = where(goes_on, braked.outputs.front(), std::numeric_limits<double>::quiet_NaN());
  }
  const auto scoring = std::ranges::find(braked.updates, total_loss_, &Update::state);
  const bool adds_loss = scoring != braked.updates.end();
  if (adds_loss) goes_on = logical_and(goes_on, is_finite(scoring->next));
  for (Update& update : braked.updates) update.next = next_if(goes_on, update);
  if (adds_loss) braked.updates.push_back({discarded_, where(goes_on, discarded_, discarded_ + 1)});
  return braked;
}

int64_t Brake::discarded_steps() const { return std::llround(discarded_.value().item()); }

void Brake::release() const { set_to_zero(discarded_); }

Braked::Braked(int64_t step)
    : Error(text("the loss was not finite at step {}, and nothing has changed since; give `step` that batch again to "
                 "have the first such node named",
                 step)),
      step_(step) {}

}  // namespace weft
