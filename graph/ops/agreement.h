#pragma once

// Internal: sizes that must be equal, though their formulas differ. Weft's operators want proof, while another
// framework's file may call one size "seq" here and "mask_len" there, or h here and 2 * (h / 2) there. So an importer
// passes operands through these, which leave the check to the run. They make no node where there is nothing to settle.

#include <span>
#include <string>

#include "weft/graph/variable.h"

namespace weft {

// `x` with the sizes `dims`, which must be its own, axis by axis.
Variable conformed(const Variable& x, const Dims& dims);
Variable conformed(const Variable& x, int64_t axis, const Dim& size);

// Of two sizes that must be equal, the one to go on with.
Dim plainer(const Dim& a, const Dim& b);

// The operands, ready to broadcast against each other; none is expanded. Their last `skipped` axes take no part, as
// the matrices of a matmul do not. Null operands stay null. Only an axis that is known to be 1 broadcasts.
Variables broadcastable(Variables operands, size_t skipped = 0);
// `x`, ready to broadcast to `dims`.
Variable broadcastable_to(const Variable& x, const Dims& dims);

// `reshape`, for element counts that may only turn out equal in the run.
Variable reshape_agreeing(const Variable& x, const Dims& dims);
// What -1 stands for: the size that `given` leave of `all`.
Dim size_left(Dims all, const Dims& given);

// For a run: fails if the slice `node` was made by `conformed`, and `from`, the sizes of its input, are not `to`.
void check_agreement(const Node& node, const Shape& from, const Shape& to);

// While one lives, the checks that this thread makes name `place` when they fail in a run. A check that would hold one
// of the symbols `freed` to a single value is an error at once.
class AgreementSite {
 public:
  explicit AgreementSite(std::string place, std::span<const Dim> freed = {});
  AgreementSite(const AgreementSite&) = delete;
  AgreementSite& operator=(const AgreementSite&) = delete;
  ~AgreementSite();

 private:
  friend Variable conformed(const Variable& x, const Dims& dims);

  std::string place_;
  std::span<const Dim> freed_;
  const AgreementSite* outer_;
};

}  // namespace weft
