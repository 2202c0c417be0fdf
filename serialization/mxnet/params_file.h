#pragma once

// Internal: MXNet's .params files, in every layout.

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "weft/serialization/arrays/weights.h"
#include "weft/serialization/mapped_file.h"

namespace weft::mxnet {

// A sparse array is made dense, and its file says little of how large that is.
constexpr int64_t max_sparse_elements = int64_t{1} << 30;

// Whether the bytes start as MXNet's own layout does. The ZIP layout has no mark of its own.
bool is_params(std::string_view bytes);

// Dense and read-only, named without any "arg:" or "aux:" in front, or by position in a plain list. Arrays that were
// saved without a value are left out. The caller adds the path to the errors.
NamedTensors read_params(const MappedFile& file);

// The files beside `symbol_file` that could hold its weights, in order: PREFIX-NNNN.params and PREFIX.params for
// PREFIX-symbol.json, or else, if it `needs_one`, all that belong to no other symbol file by that rule.
std::vector<std::filesystem::path> params_files_beside(const std::filesystem::path& symbol_file, bool needs_one);

// From MXNet's number for it.
DType dtype_of_code(int64_t code);

}  // namespace weft::mxnet
