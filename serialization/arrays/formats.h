#pragma once

// Internal: the files that hold bare arrays. The caller adds the path to the errors of reading.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "weft/serialization/arrays/weights.h"
#include "weft/serialization/mapped_file.h"
#include "weft/serialization/model_file.h"

namespace weft {

// Dense and read-only; a view of `file` where it can be.
Tensor read_npy(const MappedFile& file);

// The elements as a .npy file holds them: dense, on the host, and float32 in place of bfloat16.
Tensor npy_elements(const Tensor& tensor);

// Of a dense host tensor, which must outlive the result.
inline std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

struct ZipEntry {
  std::string name;
  MappedFile contents;
};

bool is_zip(std::string_view bytes);
// The files of an archive in their order, unpacked into memory. They are stored or deflated.
std::vector<ZipEntry> read_zip(const MappedFile& file);

// A file to be archived, as the runs of bytes that make it up.
struct ZipParts {
  std::string name;
  std::vector<std::string_view> parts;
};

// Stores them in their order, atomically. Errors name `path`.
void write_zip(const std::vector<ZipParts>& entries, const std::filesystem::path& path);

// As a model, a file of named arrays is a Function with no inputs whose outputs are its Parameters.
Function function_of(const NamedTensors& tensors);

Model read_npz(const MappedFile& file, const LoadOptions& options);
void write_npz(const Model& model, const std::filesystem::path& path);

bool is_safetensors(std::string_view bytes);
Model read_safetensors(const MappedFile& file, const LoadOptions& options);
void write_safetensors(const Model& model, const std::filesystem::path& path);

}  // namespace weft
