#include "weft/kernels/cpu/instruction_set.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <hwy/base.h>
#include <hwy/targets.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "weft/kernels/cpu/vector_loops.h"
#include "weft/tensor/text.h"

namespace weft::cpu {

void limit_instruction_set() {
  const char* setting = std::getenv("WEFT_CPU_ISA");
  const std::string_view limit = setting != nullptr ? setting : "";
  if (limit.empty() || limit == "avx512") return;
  if (limit != "avx2" && limit != "baseline") fail("WEFT_CPU_ISA is \"{}\": expected baseline, avx2 or avx512", limit);
  // Highway gives better targets lower bits.
  hwy::DisableTargets((limit == "avx2" ? HWY_AVX2 : HWY_SSE2) - 1);
  dnnl_set_max_cpu_isa(limit == "avx2" ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41);
}

bool has_avx2() {
  static const bool has = std::string_view(vector_target_name()).starts_with("AVX");
  return has;
}

bool multiplies_bfloat16() {
#ifdef __x86_64__
  static const bool can =
      __builtin_cpu_supports("avx512bf16") && std::string_view(vector_target_name()) == hwy::TargetName(HWY_AVX3);
  return can;
#else
  return false;
#endif
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(std::min(line.find(':') + 2, line.size()));
  }
  return "CPU";
}

std::vector<std::pair<std::string, std::string>> library_details() {
  const dnnl_version_t* version = dnnl_version();
  return {{"instruction set", vector_target_name()},
          {"bfloat16 arithmetic", multiplies_bfloat16() ? "yes" : "no"},
          {"Highway", text("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH)},
          {"oneDNN", text("{}.{}.{} ({})", version->major, version->minor, version->patch,
                          dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()))}};
}

size_t level2_cache_bytes() {
  // Some virtual machines report none.
  static const auto bytes = static_cast<size_t>(std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 256L * 1024));
  return bytes;
}

}  // namespace weft::cpu
