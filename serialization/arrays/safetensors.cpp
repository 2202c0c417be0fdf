// A safetensors file is the size of a header in 8 bytes, the header in JSON, and the elements with no gap between them.

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "weft/serialization/arrays/formats.h"
#include "weft/serialization/atomic_file.h"
#include "weft/serialization/file_errors.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr size_t size_bytes = 8;
constexpr uint64_t max_header_bytes = 100'000'000;  // The format's own limit.
constexpr std::string_view metadata_key = "__metadata__";
// In the order of DType.
constexpr std::array<std::string_view, 13> dtype_names = {"BOOL", "I8",  "I16", "I32",  "I64", "U8", "U16",
                                                          "U32",  "U64", "F16", "BF16", "F32", "F64"};

uint64_t header_size(std::string_view bytes) {
  uint64_t size = 0;
  std::memcpy(&size, bytes.data(), size_bytes);
  return size;
}

std::vector<int64_t> sizes_at(const Json& entry, const char* key) {
  const auto is_size = [](const Json& item) { return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX; };
  if (!entry.contains(key) || !entry[key].is_array() || !std::all_of(entry[key].begin(), entry[key].end(), is_size)) {
    fail("its \"{}\" is not a list of sizes", key);
  }
  return entry[key].get<std::vector<int64_t>>();
}

DType dtype_at(const Json& entry) {
  const std::string name =
      entry.contains("dtype") && entry["dtype"].is_string() ? entry["dtype"].get<std::string>() : "";
  const auto found = std::ranges::find(dtype_names, name);
  if (found == dtype_names.end()) fail("its dtype \"{}\" is none of {}", name, dtype_names);
  return static_cast<DType>(found - dtype_names.begin());
}

// Hands out the tensors of the bytes after the header, and sees that they cover those exactly.
class Elements {
 public:
  Elements(const MappedFile& file, size_t start) : file_(file), start_(start) {}

  Tensor take(const Json& entry) {
    const std::vector<int64_t> range = sizes_at(entry, "data_offsets");
    const DType dtype = dtype_at(entry);
    const Shape shape = sizes_at(entry, "shape");
    const int64_t bytes = element_count(Shape{element_count(shape), static_cast<int64_t>(size_of(dtype))});
    if (range.size() != 2 || range[1] - range[0] != bytes) fail("{}{} does not fill the bytes {}", dtype, shape, range);
    taken_ += static_cast<size_t>(bytes);
    if (taken_ > file_.bytes().size() - start_) fail("the file is cut short, or its tensors overlap");
    ranges_.emplace_back(range[0], range[1]);
    return file_.tensor(start_ + static_cast<size_t>(range[0]), dtype, shape);
  }

  void expect_covered() {
    std::ranges::sort(ranges_);
    int64_t reached = 0;
    for (const auto& [begin, end] : ranges_) {
      if (begin != reached) fail("its tensors overlap or leave a gap, at byte {} of their elements", reached);
      reached = end;
    }
    if (const size_t extra = file_.bytes().size() - start_ - taken_; extra != 0)
      fail("{} bytes follow its tensors", extra);
  }

 private:
  const MappedFile& file_;
  size_t start_;
  size_t taken_ = 0;
  std::vector<std::pair<int64_t, int64_t>> ranges_;
};

Metadata metadata_in(const Json& entry) {
  Metadata metadata;
  for (const auto& [key, value] : entry.items()) {
    if (!value.is_string()) fail("its metadata \"{}\" is not a string", key);
    metadata.emplace(key, value.get<std::string>());
  }
  return metadata;
}

using Ordered = std::vector<std::pair<std::string, Tensor>>;

// With the widest dtypes first, every tensor is aligned.
Ordered in_file_order(const NamedTensors& tensors) {
  Ordered ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater(), [](const auto& entry) { return size_of(entry.second.dtype()); });
  return ordered;
}

std::string header_for(const Ordered& tensors, const Metadata& metadata) {
  Json header = Json::object();
  for (const auto& [key, value] : metadata) header[metadata_key][key] = value;
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (name == metadata_key) fail("safetensors keeps the name \"{}\" for itself", name);
    header[name] = {{"dtype", dtype_names.at(static_cast<size_t>(tensor.dtype()))},
                    {"shape", tensor.shape()},
                    {"data_offsets", {offset, offset + tensor.byte_size()}}};
    offset += tensor.byte_size();
  }
  std::string json = header.dump();
  json.append(-json.size() % size_bytes, ' ');
  const uint64_t size = json.size();
  if (size > max_header_bytes)
    fail("its names and metadata take {} bytes, over the limit of {}", size, max_header_bytes);
  return std::string(reinterpret_cast<const char*>(&size), size_bytes) + json;
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  return bytes.size() > size_bytes && bytes[size_bytes] == '{' && header_size(bytes) <= max_header_bytes;
}

Model read_safetensors(const MappedFile& file, const LoadOptions& /*options*/) {
  const uint64_t size = header_size(file.bytes());
  if (size > file.bytes().size() - size_bytes) fail("it is cut short within its header of {} bytes", size);
  // The parser does not recurse, and nothing below looks deeper than a shape.
  const Json header = Json::parse(file.bytes().substr(size_bytes, size), nullptr, false);
  if (!header.is_object()) fail("its header is not valid JSON");
  Elements elements(file, size_bytes + size);
  NamedTensors tensors;
  Metadata metadata;
  for (const auto& entry : header.items()) {
    if (entry.key() == metadata_key) {
      metadata = metadata_in(entry.value());
    } else {
      tensors.emplace(entry.key(),
                      naming_file("use the tensor", entry.key(), [&] { return elements.take(entry.value()); }));
    }
  }
  elements.expect_covered();
  return {function_of(tensors), metadata};
}

void write_safetensors(const Model& model, const std::filesystem::path& path) {
  const Ordered tensors = naming_file("write", path, [&] { return in_file_order(weights_of(model.function)); });
  AtomicFile file(path);
  file.write(naming_file("write", path, [&] { return header_for(tensors, model.metadata); }));
  for (const auto& [name, tensor] : tensors) file.write(bytes_of(tensor.to(Device::cpu())));
  file.commit();
}

}  // namespace weft
