#include "weft/kernels/devices.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>

#include "weft/kernels/cpu/cpu_backend.h"
#include "weft/kernels/cuda_loader.h"

namespace weft {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

// In CPUs. A cgroup v2 limit holds for all groups below it, and "max" means none.
double cpu_quota() {
  const std::filesystem::path root = "/sys/fs/cgroup";
  std::filesystem::path group;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) group = line.substr(4);
  }
  double limit = unlimited;
  double quota = 0;
  double period = 0;
  for (;; group = group.parent_path()) {
    if (std::ifstream(root / group / "cpu.max") >> quota >> period) limit = std::min(limit, quota / period);
    if (group.empty()) break;
  }
  // Version 1 has -1 for none.
  if (std::ifstream(root / "cpu/cpu.cfs_quota_us") >> quota &&
      std::ifstream(root / "cpu/cpu.cfs_period_us") >> period && quota > 0) {
    limit = std::min(limit, quota / period);
  }
  return limit;
}

const bool is_driver_source_set = [] {
  set_driver_source([](Device device) -> Driver& { return cuda_driver(device.index); });
  return true;
}();

}  // namespace

const Backend& backend_of(Device device) { return device.is_cpu() ? cpu::backend() : cuda_backend(device.index); }

std::vector<DeviceReport> list_devices() {
  std::vector<DeviceReport> reports = cuda_reports();
  reports.insert(reports.begin(), cpu::report());
  return reports;
}

Device best_device() {
  for (const DeviceReport& report : cuda_reports()) {
    if (report.problem.empty()) return report.device;
  }
  return Device::cpu();
}

int available_threads() {
  static const int count = [] {
    cpu_set_t allowed;
    const int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
    return static_cast<int>(std::clamp<double>(std::floor(cpu_quota()), 1, cpus));
  }();
  return count;
}

}  // namespace weft
