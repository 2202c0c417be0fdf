#pragma once

// Internal: `byte_matmul` by AVX-512 VNNI. Without that it multiplies int16, since the 8-bit instructions of AVX2
// saturate.

#include "weft/graph/ops/byte_matmul.h"

namespace weft::cpu {

// With its weight packed by a node of its own.
Variable lower_byte_matmul(const Node& node, const Variables& inputs);

}  // namespace weft::cpu
