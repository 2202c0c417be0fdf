#pragma once

// Sharing tensors with other libraries through DLPack, with no copy. Only code that looks inside its structures needs
// <dlpack/dlpack.h>.

#include "weft/tensor/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace weft {

// A view of `tensor`, after its pending writes, that keeps its storage alive until the receiver calls the deleter. A
// read-only tensor is marked so. A sparse one is an error.
DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);

// A view of host or CUDA memory whose writes have finished. It takes `managed` over, even if it fails: the deleter runs
// once the last alias is gone. The second form is that of DLPack before version 1.
Tensor from_dlpack(DLManagedTensorVersioned* managed);
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace weft
