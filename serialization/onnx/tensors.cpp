#include "weft/serialization/onnx/tensors.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "weft/graph/slot.h"
#include "weft/serialization/paths.h"
#include "weft/tensor/text.h"

namespace weft::onnx_import {
namespace {

// A sparse tensor is stored dense, so a few bytes could otherwise ask for any amount of memory.
constexpr int64_t max_sparse_elements = int64_t{1} << 28;

// In the order of ONNX's numbers for them. Those that Weft has go by its names.
constexpr auto element_types = std::to_array<std::string_view>(
    {"undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
     "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
     "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
     "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"});

void expect_byte_count(size_t count, DType dtype, const Shape& shape) {
  if (count % size_of(dtype) != 0 || count / size_of(dtype) != static_cast<size_t>(element_count(shape))) {
    fail("it has {} bytes, which is not the size of {}{}", count, dtype, shape);
  }
}

Tensor bytes_in(const TensorRecord& record, DType dtype) {
  expect_byte_count(record.bytes.size(), dtype, record.shape);
  return Tensor::wrap(record.bytes.data(), {u8, {std::ssize(record.bytes)}, {1}}, Device::cpu(), true, record.owner);
}

// A copy, since the bytes lie at any offset in the file.
Tensor from_bytes(const TensorRecord& record, DType dtype) {
  const Tensor bytes = bytes_in(record, dtype);
  const Tensor tensor = Tensor::empty(dtype == boolean ? u8 : dtype, record.shape);
  std::copy_n(bytes.bytes(), bytes.size(), tensor.mutable_bytes());
  return (dtype == boolean ? tensor.cast(boolean) : tensor).alias(true);
}

bool is_large_weight(const TensorRecord& record) {
  constexpr size_t least_bytes = 16 << 10;
  const auto is_of = [&](DType dtype) { return record.element_type == element_type_of(dtype); };
  return record.bytes.size() >= least_bytes && !record.folder && record.narrow_elements.empty() &&
         std::ranges::any_of(std::array{f16, bf16, f32, f64}, is_of);
}

// Calls `read(dtype)`, and names the tensor in its errors.
template <class Read>
auto reading(const TensorRecord& record, const Read& read) {
  try {
    return read(dtype_of_element_type(record.element_type));
  } catch (const std::exception& error) {
    fail("the tensor \"{}\": {}", record.name, error.what());
  }
}

Tensor from_narrow_elements(const TensorRecord& record, DType dtype) {
  const std::vector<int64_t>& elements = record.narrow_elements;
  if (std::ssize(elements) != element_count(record.shape) || dtype == f32 || size_of(dtype) > sizeof(int32_t)) {
    fail("its {} integers are not the elements of {}{}", elements.size(), dtype, record.shape);
  }
  if (dtype == boolean) return Tensor::from(record.shape, elements).cast(boolean).alias(true);
  // The low bytes, which for a 16-bit float are its bits.
  const Tensor tensor = Tensor::empty(dtype, record.shape);
  std::byte* const bytes = tensor.mutable_bytes();
  const size_t width = size_of(dtype);
  for (size_t i = 0; i < elements.size(); ++i) std::memcpy(bytes + i * width, &elements[i], width);
  return tensor.alias(true);
}

size_t parse_count(std::string_view key, const std::string& digits) {
  size_t count = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error != std::errc() || *end != '\0') fail("its {} \"{}\" is not a count of bytes", key, digits);
  return count;
}

Tensor from_external_data(const TensorRecord& record, DType dtype) {
  std::string location;
  size_t offset = 0;
  for (const auto& [key, value] : record.external) {
    if (key == "location") location = value;
    if (key == "offset") offset = parse_count(key, value);
    if (key == "length") expect_byte_count(parse_count(key, value), dtype, record.shape);
  }
  const MappedFile& file = record.folder->file(location);
  try {
    return file.tensor(offset, dtype, record.shape);
  } catch (const Error& error) {
    fail("{}: {}", file.path(), error.what());
  }
}

// `indices` are positions in row-major order, [count], or coordinates, [count, rank].
Tensor densified(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const int64_t size = element_count(shape);
  if (size > max_sparse_elements)
    fail("a sparse tensor of {} is over the limit of {} elements", shape, max_sparse_elements);
  const Shape extents = indices.rank() == 2 ? shape : Shape{size};
  if (indices.size() != values.size() * std::ssize(extents)) {
    fail("a sparse tensor of {} has {} values, but indices of {}", shape, values.size(), indices.shape());
  }
  const Tensor dense = Tensor::zeros(values.dtype(), shape);
  const size_t width = size_of(values.dtype());
  const auto* index = indices.data<const int64_t>();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      if (*index < 0 || *index >= extent) fail("a sparse tensor of {} has the index {}", shape, *index);
      position = position * extent + *index++;
    }
    std::memcpy(dense.mutable_bytes() + position * width, values.bytes() + i * width, width);
  }
  return dense.alias(true);
}

}  // namespace

const MappedFile& DataFolder::file(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const std::filesystem::path folder = canonical(absolute(model_).parent_path());
  const std::filesystem::path written(location);
  const std::filesystem::path path = weakly_canonical(folder / written);
  // A download cache makes the model and its data links to one other folder.
  const bool is_inside = is_within(folder, path) || (is_within(folder, (folder / written).lexically_normal()) &&
                                                     path.parent_path() == canonical(model_).parent_path());
  if (location.empty() || location.find('\0') != std::string::npos || written.is_absolute() || !is_inside) {
    fail("its data is in \"{}\", which is not a file inside the model's folder", location);
  }
  // As it is written: behind a folder that is missing, `path` may still end in a link.
  return files_.emplace(location, folder / written).first->second;
}

TensorDef lazy_tensor(TensorRecord record) {
  const auto own = std::make_shared<const TensorRecord>(std::move(record));
  const auto tensor = std::make_shared<LazyTensor>();
  tensor->read = [own] {
    return reading(*own, [&](DType dtype) {
      if (own->folder) return from_external_data(*own, dtype);
      return own->narrow_elements.empty() ? from_bytes(*own, dtype) : from_narrow_elements(*own, dtype);
    });
  };
  if (!is_large_weight(*own)) return tensor;
  tensor->as_parameter = [own](const std::string& name) {
    return reading(*own,
                   [&](DType dtype) { return parameter_in_file(name, dtype, own->shape, bytes_in(*own, dtype)); });
  };
  return tensor;
}

TensorDef lazy_sparse_tensor(const TensorDef& values, const TensorDef& indices, const Shape& shape) {
  return std::make_shared<const LazyTensor>([=] { return densified((*values)(), (*indices)(), shape); });
}

DType dtype_of_element_type(int64_t element_type) {
  if (element_type < 1 || element_type >= std::ssize(element_types)) fail("{} is no known element type", element_type);
  for (auto code = static_cast<uint8_t>(boolean); code <= static_cast<uint8_t>(f64); ++code) {
    if (to_string(static_cast<DType>(code)) == element_types[element_type]) return static_cast<DType>(code);
  }
  fail("Weft has no element type {}", element_types[element_type]);
}

int element_type_of(DType dtype) {
  return static_cast<int>(std::ranges::find(element_types, to_string(dtype)) - element_types.begin());
}

}  // namespace weft::onnx_import
