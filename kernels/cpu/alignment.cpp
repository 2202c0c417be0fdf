// CTC and edit distance, with the sequences shared among threads.

#include <algorithm>

#include "weft/graph/alignment_primitives.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/workload.h"

namespace weft::cpu {
namespace {

using reference::SequencePair;

// Calls `body(sequence, workspace)`. The lengths decide the size of a workspace, so it cannot be part of the plan.
template <class Number, class Size, class Body>
void for_each_table(const std::vector<SequencePair>& pairs, double cell_cost, int threads, const Size& workspace_size,
                    const Body& body) {
  Workload<size_t> workload;
  size_t size = 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    workload.add(
        i, cell_cost * static_cast<double>(pairs[i].first.count + 1) * static_cast<double>(pairs[i].second.count + 1));
    size = std::max(size, cache_aligned(workspace_size(pairs[i])));
  }
  const auto workspaces = std::make_unique_for_overwrite<Number[]>(size * workload.parts(threads));
  workload.run(threads, [&](size_t sequence, int part) { body(sequence, workspaces.get() + size * part); });
}

template <class T>
class CtcKernel final : public Kernel {
 public:
  CtcKernel(const Signature& signature, int threads)
      : reader_(signature, 2),
        classes_(signature.inputs[0].shape[1]),
        label_count_(static_cast<size_t>(signature.inputs[1].shape[0])),
        blank_(signature.node.attributes.integer("blank")),
        gives_loss_(signature.node.is(op::ctc_loss)),
        threads_(threads) {}

  std::string name() const override { return gives_loss_ ? "ctc_loss" : "ctc_gradient"; }

  void run(const Arguments& arguments) override {
    constexpr double cell_cost = 400;
    const auto* labels = arguments.input<int64_t>(1);
    reference::check_ctc_labels({labels, label_count_}, classes_, blank_);
    const std::vector<SequencePair> pairs = reader_.read(arguments);
    const auto workspace_size = [&](const SequencePair& pair) {
      return gives_loss_ ? Lattice::loss_workspace(pair.second.count)
                         : Lattice::gradient_workspace(pair.first.count, pair.second.count);
    };
    for_each_table<double>(pairs, cell_cost, threads_, workspace_size, [&](size_t sequence, double* workspace) {
      const auto& [frames, spelled] = pairs[sequence];
      const int64_t first = frames.begin * classes_;
      const Lattice lattice = {arguments.input<T>(0) + first, frames.count, classes_, spelled.of(labels), blank_};
      if (gives_loss_) {
        arguments.output<T>()[sequence] = static_cast<T>(lattice.loss(workspace));
      } else {
        lattice.gradient(arguments.input<T>(4)[sequence], arguments.output<T>() + first, workspace);
      }
    });
  }

 private:
  using Lattice = reference::CtcLattice<T>;

  PairReader reader_;
  int64_t classes_;
  size_t label_count_;
  int64_t blank_;
  bool gives_loss_;
  int threads_;
};

std::unique_ptr<Kernel> make_edit_distance(const Signature& signature, int threads) {
  return kernel_from("edit_distance", [threads, reader = PairReader(signature, 2)](const Arguments& arguments) {
    constexpr double cell_cost = 8;
    const std::vector<SequencePair> pairs = reader.read(arguments);
    const auto workspace_size = [](const SequencePair& pair) { return static_cast<size_t>(pair.second.count + 1); };
    for_each_table<int64_t>(pairs, cell_cost, threads, workspace_size, [&](size_t sequence, int64_t* workspace) {
      const auto& [a, b] = pairs[sequence];
      arguments.output<int64_t>()[sequence] =
          reference::edit_distance(a.of(arguments.input<int64_t>(0)), b.of(arguments.input<int64_t>(1)), workspace);
    });
  });
}

const bool registered = add_kernels({
    {"ctc_loss", by_float_type<CtcKernel>},
    {"ctc_gradient", by_float_type<CtcKernel>},
    {"edit_distance", make_edit_distance},
});

}  // namespace
}  // namespace weft::cpu
