#include "weft/serialization/mxnet/params_file.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "weft/serialization/arrays/formats.h"
#include "weft/serialization/file_errors.h"
#include "weft/tensor/text.h"

namespace weft::mxnet {
namespace {

constexpr std::string_view list_magic("\x12\x01\0\0\0\0\0\0", 8);
// Before these, an array began with its rank.
constexpr uint32_t version_1 = 0xF993FAC8;
constexpr uint32_t version_2 = 0xF993FAC9;
constexpr uint32_t version_3 = 0xF993FACA;

enum class Storage : int32_t { dense, row_sparse, csr };

class Cursor {
 public:
  explicit Cursor(const MappedFile& file) : file_(file) {}

  bool at_end() const { return offset_ == file_.bytes().size(); }

  std::string_view bytes(uint64_t count) {
    const std::string_view rest = file_.bytes().substr(offset_);
    if (count > rest.size()) fail("it is cut short: {} bytes at byte {} lie beyond its end", count, offset_);
    offset_ += count;
    return rest.substr(0, count);
  }

  template <class Number>
  Number number() {
    Number value;
    bytes(sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
    return value;
  }

  template <class Size>
  Shape sizes(int64_t rank) {
    if (rank < 0 || std::cmp_greater(rank, max_rank)) fail("expected a rank of 0 to {}, but got {}", max_rank, rank);
    Shape shape(static_cast<size_t>(rank));
    for (int64_t& size : shape) size = number<Size>();
    return shape;
  }

  Shape shape() { return sizes<int64_t>(number<int32_t>()); }
  DType dtype() { return dtype_of_code(number<int32_t>()); }

  Tensor tensor(DType dtype, const Shape& shape) {
    Tensor result = file_.tensor(offset_, dtype, shape);
    offset_ += result.byte_size();
    return result;
  }

 private:
  const MappedFile& file_;
  size_t offset_ = 0;
};

// `values` has a block for each of `places`, which count such blocks in the result.
Tensor densified(const Tensor& values, const std::vector<int64_t>& places, const Shape& shape) {
  const Tensor dense = Tensor::zeros(values.dtype(), shape);
  const size_t block = places.empty() ? 0 : values.byte_size() / places.size();
  for (size_t i = 0; i < places.size(); ++i) {
    std::copy_n(values.bytes() + i * block, block, dense.mutable_bytes() + static_cast<size_t>(places[i]) * block);
  }
  return dense.alias(true);
}

void check_indices(const std::vector<int64_t>& indices, int64_t size) {
  for (const int64_t index : indices) {
    if (index < 0 || index >= size) fail("its index {} is outside an axis of size {}", index, size);
  }
}

Tensor from_rows(const Tensor& values, const std::vector<int64_t>& rows, const Shape& shape) {
  Shape expected = shape;
  expected[0] = std::ssize(rows);
  if (!rows.empty() && values.shape() != expected) fail("expected rows of {}, but got {}", expected, values.shape());
  check_indices(rows, shape[0]);
  return densified(values, rows, shape);
}

Tensor from_csr(const Tensor& values, const std::vector<int64_t>& offsets, std::vector<int64_t> columns,
                const Shape& shape) {
  if (shape.size() != 2) fail("expected a CSR array to be a matrix, but got {}", shape);
  if (values.size() == 0) return densified(values, {}, shape);
  if (std::ssize(columns) != values.size() || std::ssize(offsets) != shape[0] + 1 || offsets.front() != 0 ||
      offsets.back() != values.size() || !std::ranges::is_sorted(offsets)) {
    fail("its row pointers do not divide its {} values among {} rows", values.size(), shape[0]);
  }
  check_indices(columns, shape[1]);
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) columns[entry] += row * shape[1];
  }
  return densified(values, columns, shape);
}

// The device that an array was saved from does not change its bytes.
DType read_dtype_after_device(Cursor& cursor) {
  cursor.bytes(2 * sizeof(int32_t));
  return cursor.dtype();
}

std::optional<Tensor> read_sparse(Cursor& cursor, Storage storage) {
  if (storage != Storage::row_sparse && storage != Storage::csr) {
    fail("its storage type {} is unknown", static_cast<int32_t>(storage));
  }
  const Shape stored_shape = cursor.shape();
  const Shape shape = cursor.shape();
  if (shape.empty()) return std::nullopt;
  if (element_count(shape) > max_sparse_elements) {
    fail("it is sparse, and its shape {} is over the limit of {} elements", shape, max_sparse_elements);
  }
  const DType dtype = read_dtype_after_device(cursor);
  std::vector<Layout> index_layouts(storage == Storage::csr ? 2 : 1);
  for (Layout& layout : index_layouts) layout = {.dtype = cursor.dtype(), .shape = cursor.shape()};
  const Tensor values = cursor.tensor(dtype, stored_shape);
  std::vector<std::vector<int64_t>> indices;
  for (const Layout& layout : index_layouts) {
    if (!is_integer(layout.dtype)) fail("expected integer indices, but got {}", layout.dtype);
    indices.push_back(cursor.tensor(layout.dtype, layout.shape).cast(i64).to_vector<int64_t>());
  }
  if (storage == Storage::csr) return from_csr(values, indices[0], indices[1], shape);
  return from_rows(values, indices[0], shape);
}

// Nothing for an array without a value.
std::optional<Shape> read_dense_shape(Cursor& cursor, uint32_t version) {
  if (version != version_3) {
    Shape shape = version == version_1 || version == version_2 ? cursor.shape() : cursor.sizes<uint32_t>(version);
    return shape.empty() ? std::nullopt : std::optional(std::move(shape));
  }
  const auto rank = cursor.number<int32_t>();
  if (rank == -1) return std::nullopt;
  Shape shape = cursor.sizes<int64_t>(rank);
  return std::ranges::count(shape, -1) > 0 ? std::nullopt : std::optional(std::move(shape));
}

std::optional<Tensor> read_array(Cursor& cursor) {
  const auto version = cursor.number<uint32_t>();
  if (version == version_2 || version == version_3) {
    if (const auto storage = cursor.number<Storage>(); storage != Storage::dense) return read_sparse(cursor, storage);
  }
  const std::optional<Shape> shape = read_dense_shape(cursor, version);
  if (!shape) return std::nullopt;
  return cursor.tensor(read_dtype_after_device(cursor), *shape);
}

void add_array(NamedTensors& arrays, std::string_view name, const Tensor& value) {
  if (name.starts_with("arg:") || name.starts_with("aux:")) name.remove_prefix(4);
  if (!arrays.emplace(name, value).second) fail("it has two arrays named \"{}\"", name);
}

NamedTensors read_list(const MappedFile& file) {
  Cursor cursor(file);
  cursor.bytes(list_magic.size() + sizeof(uint64_t));
  std::vector<std::optional<Tensor>> values;
  for (const auto count = cursor.number<uint64_t>(); values.size() < count;) {
    try {
      values.push_back(read_array(cursor));
    } catch (const Error& error) {
      fail("array {} of {}: {}", values.size() + 1, count, error.what());
    }
  }
  const auto name_count = cursor.number<uint64_t>();
  if (name_count != 0 && name_count != values.size()) fail("it has {} arrays but {} names", values.size(), name_count);
  NamedTensors arrays;
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string name = name_count == 0 ? text("{}", i) : std::string(cursor.bytes(cursor.number<uint64_t>()));
    if (values[i]) add_array(arrays, name, *values[i]);
  }
  if (!cursor.at_end()) fail("it goes on after its last name");
  return arrays;
}

NamedTensors read_archive(const MappedFile& file) {
  NamedTensors arrays;
  for (const ZipEntry& entry : read_zip(file)) {
    const std::string name = entry.name.substr(0, entry.name.rfind(".npy"));
    add_array(arrays, name, naming_file("read", entry.name, [&] { return read_npy(entry.contents); }));
  }
  return arrays;
}

// Of PREFIX-symbol.json, PREFIX.json, PREFIX-NNNN.params and PREFIX.params.
std::string prefix_of(const std::filesystem::path& path) {
  std::string stem = path.stem().string();
  const size_t dash = stem.rfind('-');
  if (dash == std::string::npos) return stem;
  const std::string_view ending = std::string_view(stem).substr(dash + 1);
  const bool is_epoch = ending.size() >= 4 && ending.find_first_not_of("0123456789") == std::string_view::npos;
  return (path.extension() == ".params" ? is_epoch : ending == "symbol") ? stem.substr(0, dash) : stem;
}

}  // namespace

bool is_params(std::string_view bytes) { return bytes.starts_with(list_magic); }

NamedTensors read_params(const MappedFile& file) {
  if (is_params(file.bytes())) return read_list(file);
  if (is_zip(file.bytes())) return read_archive(file);
  fail("it is neither an MXNet .params file nor a ZIP of NumPy arrays");
}

std::vector<std::filesystem::path> params_files_beside(const std::filesystem::path& symbol_file, bool needs_one) {
  const std::filesystem::path folder = symbol_file.parent_path();
  const std::string prefix = prefix_of(symbol_file);
  std::vector<std::filesystem::path> own;
  std::vector<std::filesystem::path> unclaimed;
  std::error_code ignored;  // A folder that cannot be listed has no candidates.
  for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "." : folder, ignored)) {
    const std::filesystem::path path = folder / entry.path().filename();
    if (path.extension() != ".params" || path.filename().string().starts_with('.')) continue;
    const std::string other = prefix_of(path);
    if (other == prefix || path.stem() == prefix) {
      own.push_back(path);
    } else if (!exists(folder / (other + "-symbol.json")) && !exists(folder / (other + ".json"))) {
      unclaimed.push_back(path);
    }
  }
  if (own.empty() && needs_one) own = std::move(unclaimed);
  std::ranges::sort(own);
  return own;
}

DType dtype_of_code(int64_t code) {
  constexpr std::array dtypes = {f32, f64, f16, u8, i32, i8, i64, boolean, i16, u16, u32, u64, bf16};
  if (code < 0 || code >= std::ssize(dtypes)) fail("its dtype has the unknown code {}", code);
  return dtypes[static_cast<size_t>(code)];
}

}  // namespace weft::mxnet
