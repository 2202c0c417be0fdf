#include "weft/kernels/cuda/compiler.h"

#include <nvrtc.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "weft/tensor/text.h"

namespace weft::cuda {
namespace {

namespace fs = std::filesystem;

struct DeviceFile {
  const char* name;
  const char* content;
};

constexpr auto device_files = std::to_array<DeviceFile>({
#include "device_files.inc"
});

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) fail("NVRTC failed: {}", nvrtcGetErrorString(result));
}

std::string log_of(nvrtcProgram program) {
  size_t size = 0;
  check(nvrtcGetProgramLogSize(program, &size));
  std::vector<char> log(size + 1);
  check(nvrtcGetProgramLog(program, log.data()));
  return log.data();
}

std::string run_nvrtc(const std::string& source, const std::vector<const char*>& options) {
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const DeviceFile& file : device_files) {
    names.push_back(file.name);
    contents.push_back(file.content);
  }
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()), contents.data(),
                           names.data()));
  const auto destroy = [](nvrtcProgram* finished) { nvrtcDestroyProgram(finished); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);
  if (nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()) != NVRTC_SUCCESS) {
    fail("NVRTC cannot compile a kernel:\n{}\n{}", log_of(program), source);
  }
  size_t size = 0;
  check(nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  check(nvrtcGetCUBIN(program, cubin.data()));
  return cubin;
}

// 32 hexadecimal digits.
std::string digest(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  return text("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string device_files_digest() {
  std::string all;
  for (const DeviceFile& file : device_files) all += file.content;
  return digest(all);
}

std::optional<fs::path> cache_folder() {
  const auto variable = [](const char* name) -> fs::path {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
  };
  if (const fs::path folder = variable("WEFT_CACHE_DIR"); !folder.empty()) return folder / "cuda";
  if (const fs::path folder = variable("XDG_CACHE_HOME"); !folder.empty()) return folder / "weft/cuda";
  if (const fs::path folder = variable("HOME"); !folder.empty()) return folder / ".cache/weft/cuda";
  return std::nullopt;
}

// An entry is the cubin's digest and then the cubin. A damaged one counts as missing.
std::optional<std::string> read_entry(const fs::path& path) {
  constexpr size_t digest_size = 32;
  std::ifstream file(path, std::ios::binary);
  const std::string entry(std::istreambuf_iterator<char>(file), {});
  if (entry.size() <= digest_size) return std::nullopt;
  std::string cubin = entry.substr(digest_size);
  if (!entry.starts_with(digest(cubin))) return std::nullopt;
  return cubin;
}

// The cache only saves time, so failing to write it is no error.
void write_entry(const fs::path& path, const std::string& cubin) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const fs::path partial = text("{}.{}", path, gettid());
  std::ofstream(partial, std::ios::binary) << digest(cubin) << cubin;
  fs::rename(partial, path, ignored);
}

}  // namespace

std::string compile(const std::string& source, int architecture) {
  const std::string target = text("--gpu-architecture=sm_{}", architecture);
  const std::vector<const char*> options = {target.c_str(), "--std=c++20", "--device-as-default-execution-space"};
  const std::optional<fs::path> folder = cache_folder();
  if (!folder) return run_nvrtc(source, options);

  const fs::path path =
      *folder / digest(text("{} {} {} {}", compiler_version(), options, device_files_digest(), source));
  if (std::optional<std::string> cached = read_entry(path)) return *std::move(cached);
  std::string cubin = run_nvrtc(source, options);
  write_entry(path, cubin);
  return cubin;
}

std::string compiler_version() {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  return text("{}.{}", major, minor);
}

}  // namespace weft::cuda
