#include "weft/tensor/device.h"

#include <charconv>

#include "weft/tensor/text.h"

namespace weft {

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : text("cuda:{}", device.index); }

Device parse_device(std::string_view name) {
  if (name == "cpu") return Device::cpu();
  if (name == "cuda") return Device::cuda();
  if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
    const char* last = name.data() + name.size();
    int index = 0;
    const auto [end, error] = std::from_chars(name.data() + prefix.size(), last, index);
    if (error == std::errc{} && end == last && name[prefix.size()] != '-') return Device::cuda(index);
  }
  fail("unknown device \"{}\": expected cpu, cuda or cuda:N", name);
}

}  // namespace weft
