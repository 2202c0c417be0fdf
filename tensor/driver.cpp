#include "weft/tensor/driver.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "weft/tensor/convert.h"
#include "weft/tensor/fill.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr size_t cache_line_bytes = 64;
constexpr size_t huge_page_bytes = size_t{2} << 20;

size_t physical_memory() {
  static const size_t bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

class CpuDriver final : public Driver {
 public:
  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    // A system that overcommits would grant this, and then kill the process that uses it.
    if (bytes > physical_memory()) fail("cannot allocate {} bytes on cpu, which has {}", bytes, physical_memory());
    const bool is_large = bytes >= 2 * huge_page_bytes;
    void* memory = nullptr;
    if (posix_memalign(&memory, is_large ? huge_page_bytes : cache_line_bytes, bytes) != 0) {
      fail("cannot allocate {} bytes on cpu: out of memory", bytes);
    }
#ifdef MADV_HUGEPAGE
    // Only advice, so a refusal does not matter.
    if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return {static_cast<std::byte*>(memory), [](std::byte* block) { std::free(block); }};
  }

  void copy(std::byte* target, Device /*target_device*/, const std::byte* source, Device /*source_device*/,
            size_t bytes) override {
    if (bytes > 0) std::memmove(target, source, bytes);
  }

  void fill(std::byte* target, DType dtype, int64_t count, const Fill& fill) override {
    dispatch(dtype, [&]<class T>() {
      auto* elements = reinterpret_cast<T*>(target);
      if (fill.kind == Fill::Kind::constant) {
        std::fill_n(elements, count, convert<T>(fill.offset));
      } else {
        for (int64_t i = 0; i < count; ++i) elements[i] = convert<T>(fill_element(fill, static_cast<uint64_t>(i)));
      }
    });
  }

  std::shared_ptr<Event> record() override { return nullptr; }
};

constinit std::atomic<Driver& (*)(Device)> driver_source = nullptr;

}  // namespace

Driver& driver_of(Device device) {
  if (device.is_cpu()) {
    // Never destroyed, so that the destructors of other statics can still use tensors.
    static auto* const cpu = new CpuDriver;
    return *cpu;
  }
  const auto source = driver_source.load();
  if (source == nullptr) fail("cannot use {}: no driver is loaded for it", device);
  return source(device);
}

void set_driver_source(Driver& (*source)(Device)) { driver_source = source; }

}  // namespace weft
