#pragma once

// Internal: the table from each primitive to the plain function that computes it.

#include <cstdint>
#include <vector>

#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"

namespace weft::reference {

// Every tensor is dense and on the host, and any may be empty. The outputs are there, with their elements unset.
struct Call {
  const Node& node;
  const Bindings& bindings;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;

  const Tensor& output() const { return outputs[0]; }
  // Rounds or wraps `result`, which has the output's element count, into the output.
  void store(const Tensor& result) const {
    output().copy_from(result.cast(output().dtype()).reshape(output().shape()));
  }
};

using Implementation = void (*)(const Call& call);

struct Entry {
  const Op* op = nullptr;
  Implementation implementation = nullptr;
};

using Entries = std::vector<Entry>;

// Each family lists its primitives at the end of its file.
Entries source_entries();
Entries view_entries();
Entries elementwise_entries();
Entries reduction_entries();
Entries indexing_entries();
Entries matmul_entries();
Entries convolution_entries();
Entries pooling_entries();
Entries sequence_entries();
Entries attention_entries();
Entries alignment_entries();

// An operator that is not in the table is an error.
Implementation implementation_of(const Op& op);

// Calls `body.template operator()<T>()` with the type that sums and products of `dtype` accumulate in. The low bits of
// an unsigned result are right for every integer dtype.
template <class Body>
void dispatch_accumulator(DType dtype, const Body& body) {
  if (is_floating(dtype)) {
    body.template operator()<double>();
  } else {
    body.template operator()<uint64_t>();
  }
}

}  // namespace weft::reference
