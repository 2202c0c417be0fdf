#include "weft/kernels/cpu/cpu_backend.h"

#include <algorithm>
#include <map>

#include "weft/kernels/cpu/bfloat16_products.h"
#include "weft/kernels/cpu/crew.h"
#include "weft/kernels/cpu/instruction_set.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/lowering.h"
#include "weft/kernels/cpu/parallel.h"
#include "weft/kernels/reference/reference.h"
#include "weft/tensor/text.h"

namespace weft::cpu {
namespace {

std::map<std::string_view, KernelEntry>& kernel_table() {
  static auto* const table = new std::map<std::string_view, KernelEntry>;
  return *table;
}

void run_each(std::span<const Launch> launches) {
  for (const Launch& launch : launches) {
    try {
      launch.kernel->run(launch.arguments);
    } catch (const std::exception& error) {
      fail("{}: {}", describe(*launch.node), error.what());
    }
  }
}

// A user's kernel may open parallel regions.
class CustomKernel final : public OpenMpKernel {
 public:
  explicit CustomKernel(const Signature& signature)
      : name_(signature.node.op->name), kernel_(reference::make_kernel(signature)) {}

  std::string name() const override { return name_; }
  void run(const Arguments& arguments) override { kernel_->run(arguments); }

 private:
  std::string name_;
  std::unique_ptr<Kernel> kernel_;
};

class CpuContext final : public Context {
 public:
  explicit CpuContext(int threads) : threads_(threads), crew_(threads) {}

  std::unique_ptr<Kernel> make_kernel(const Signature& signature) override {
    const ThreadBudget budget(threads_);
    if (signature.node.op->custom != nullptr) return std::make_unique<CustomKernel>(signature);
    const KernelEntry* entry = find_kernel(signature.node);
    return entry != nullptr ? entry->make(signature, threads_) : reference::make_kernel(signature);
  }

  void run(std::span<const Launch> launches) override {
    const ThreadBudget budget(threads_);
    const uint64_t shares = Crew::share_count();
    while (!launches.empty()) {
      const auto stretch = launches.first(std::max<size_t>(crew_length(launches), 1));
      if (stretch.size() > 1) {
        crew_.lead([&] { run_each(stretch); });
      } else {
        run_each(stretch);
      }
      launches = launches.subspan(stretch.size());
    }
    small_runs_ = Crew::share_count() - shares > 1 ? 0 : small_runs_ + 1;
  }

  void run_side_by_side(size_t count, const std::function<void(size_t)>& work) override {
    crew_.lead([&] { in_parallel(static_cast<int>(count), [&](int part) { work(static_cast<size_t>(part)); }); });
  }

 private:
  // How many of the first launches one crew may run.
  size_t crew_length(std::span<const Launch> launches) const {
    const auto has_own_threads = [](const Launch& launch) {
      return dynamic_cast<const OpenMpKernel*>(launch.kernel) != nullptr;
    };
    // A region takes a microsecond, which runs that are too small to share cannot spare.
    const bool is_wanted = threads_ > 1 && small_runs_ < 8;
    return is_wanted ? std::ranges::find_if(launches, has_own_threads) - launches.begin() : 0;
  }

  int threads_;
  Crew crew_;
  uint64_t small_runs_ = 0;  // In a row.
};

class CpuBackend final : public Backend {
 public:
  CpuBackend() { limit_instruction_set(); }

  bool has_kernel(const Node& composite) const override { return find_kernel(composite) != nullptr; }
  bool has_arithmetic(DType half) const override { return half == bf16 && multiplies_bfloat16(); }
  bool gains_from_16_bits(const Node& product) const override { return gains_from_bfloat16(product); }
  Graph lower(const Graph& graph) const override { return cpu::lower(graph); }

  bool reads_strided(const Node& node, size_t input) const override {
    const KernelEntry* entry = find_kernel(node);
    return entry != nullptr && entry->reads_strided != nullptr && entry->reads_strided(input);
  }

  std::unique_ptr<Context> make_context(const ContextOptions& options) const override {
    return std::make_unique<CpuContext>(options.threads);
  }
};

}  // namespace

bool add_kernels(std::initializer_list<KernelEntry> entries) {
  for (const KernelEntry& entry : entries) kernel_table()[entry.op] = entry;
  return true;
}

const KernelEntry* find_kernel(const Node& node) {
  const auto found = kernel_table().find(node.op->name);
  if (found == kernel_table().end()) return nullptr;
  return found->second.takes == nullptr || found->second.takes(node) ? &found->second : nullptr;
}

const Backend& backend() {
  static const auto* const instance = new CpuBackend;
  return *instance;
}

DeviceReport report() {
  backend();
  DeviceReport report{.device = Device::cpu(), .name = processor_name(), .details = library_details()};
  report.details.insert(report.details.begin(), {"threads", std::to_string(available_threads())});
  return report;
}

}  // namespace weft::cpu
