#pragma once

// Internal: what this processor is, and how much of it the kernels may use.

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace weft::cpu {

// Applies the upper limit in the environment variable WEFT_CPU_ISA: "baseline", "avx2" or "avx512".
void limit_instruction_set();

// Whether the processor has AVX2 and FMA, and the limit allows them.
bool has_avx2();

// Whether the processor has AVX-512's bfloat16 dot product, and the limit allows it.
bool multiplies_bfloat16();

std::string processor_name();
std::vector<std::pair<std::string, std::string>> library_details();
size_t level2_cache_bytes();

}  // namespace weft::cpu
