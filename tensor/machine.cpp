#include "weft/tensor/machine.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

namespace weft {
namespace {

namespace fs = std::filesystem;

// The folders of the process's group and of all above it, whose limits hold too. In version 2 the controller is empty.
std::vector<fs::path> groups_of(const fs::path& root, const std::string& controller) {
  fs::path group;
  std::ifstream groups(root / "proc/self/cgroup");
  // Lines such as "4:cpu,cpuacct:/jobs/7".
  for (std::string number, names, path;
       std::getline(groups, number, ':') && std::getline(groups, names, ':') && std::getline(groups, path);) {
    if (("," + names + ",").find("," + controller + ",") != std::string::npos) group = fs::path(path).relative_path();
  }
  std::vector<fs::path> folders;
  for (;; group = group.parent_path()) {
    folders.push_back(root / "sys/fs/cgroup" / controller / group);
    if (!group.has_relative_path()) return folders;
  }
}

}  // namespace

// For none, version 2 has "max" and version 1 has -1.
double cpu_quota(const fs::path& root) {
  double limit = std::numeric_limits<double>::infinity();
  double quota = 0;
  double period = 0;
  for (const fs::path& group : groups_of(root, "")) {
    if (std::ifstream(group / "cpu.max") >> quota >> period) limit = std::min(limit, quota / period);
  }
  for (const fs::path& group : groups_of(root, "cpu")) {
    if (std::ifstream(group / "cpu.cfs_quota_us") >> quota && std::ifstream(group / "cpu.cfs_period_us") >> period &&
        quota > 0) {
      limit = std::min(limit, quota / period);
    }
  }
  return limit;
}

size_t memory_limit() {
  struct sysinfo machine = {};
  size_t limit = sysinfo(&machine) == 0 ? (machine.totalram + machine.totalswap) * machine.mem_unit : SIZE_MAX;
  for (const auto& [controller, file] : {std::pair("", "memory.max"), {"memory", "memory.limit_in_bytes"}}) {
    for (const fs::path& group : groups_of("/", controller)) {
      if (size_t bytes = 0; std::ifstream(group / file) >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit;
}

}  // namespace weft
