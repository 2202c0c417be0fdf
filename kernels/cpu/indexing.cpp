#include <algorithm>
#include <cstring>

#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/parallel.h"
#include "weft/kernels/cpu/vector_loops.h"
#include "weft/tensor/text.h"

namespace weft::cpu {
namespace {

// Pairs each of `picks` rows with one of `rows`, in each of `batch` tables.
struct Indexing {
  int64_t batch = 0;
  int64_t rows = 0;
  int64_t picks = 0;
  size_t width = 0;
  size_t row_bytes = 0;
  Strides index_strides;

  Indexing(const Layout& table, const Layout& indices)
      : batch(table.shape[0]),
        rows(table.shape[1]),
        picks(indices.shape[1]),
        width(static_cast<size_t>(table.shape[2])),
        row_bytes(width * size_of(table.dtype)),
        index_strides(indices.strides) {}

  // Calls `visit(picked row, table row)`, both counted across the batch.
  template <class Visit>
  void for_each(const Arguments& arguments, Range picked, const Visit& visit) const {
    if (picked.size() == 0) return;
    for (int64_t table = picked.begin / picks; table * picks < picked.end; ++table) {
      const int64_t* indices = arguments.input<int64_t>(1) + table * index_strides[0];
      const int64_t end = std::min(picks, picked.end - table * picks);
      for (int64_t pick = std::max<int64_t>(picked.begin - table * picks, 0); pick < end; ++pick) {
        visit(table * picks + pick, table * rows + indices[pick * index_strides[1]]);
      }
    }
  }

  void check(const Arguments& arguments) const {
    for (int64_t table = 0; table < (index_strides[0] == 0 ? 1 : batch); ++table) {
      for (int64_t pick = 0; pick < picks; ++pick) {
        const int64_t index = arguments.input<int64_t>(1)[table * index_strides[0] + pick * index_strides[1]];
        if (index < 0 || index >= rows) fail("index {} is outside [0, {})", index, rows);
      }
    }
  }
};

std::unique_ptr<Kernel> make_gather(const Signature& signature, int threads) {
  const Indexing indexing(signature.inputs[0], signature.inputs[1]);
  const int parts = parts_for(
      static_cast<double>(indexing.batch * indexing.picks) * static_cast<double>(indexing.width + 16), threads);
  return kernel_from("gather", [=](const Arguments& arguments) {
    indexing.check(arguments);
    const size_t bytes = indexing.row_bytes;
    for_shares(indexing.batch * indexing.picks, parts, [&](Range share) {
      indexing.for_each(arguments, share, [&](size_t picked, size_t row) {
        std::memcpy(arguments.outputs[0] + picked * bytes, arguments.inputs[0] + row * bytes, bytes);
      });
    });
  });
}

// Each part owns some rows of the result and looks at every index, so the order of the sums is fixed.
std::unique_ptr<Kernel> make_scatter_add(const Signature& signature, int threads) {
  const Layout& result = signature.outputs[0];
  const Indexing indexing(result, signature.inputs[1]);
  const int parts =
      parts_for(static_cast<double>(element_count(result.shape) + element_count(signature.inputs[0].shape)), threads);
  const Loop add = loop_for(result.dtype == boolean ? ScalarOp::logical_or : ScalarOp::add, result.dtype, result.dtype);
  return kernel_from("scatter_add", [=](const Arguments& arguments) {
    indexing.check(arguments);
    const auto bytes = static_cast<int64_t>(indexing.row_bytes);
    for_shares(indexing.batch * indexing.rows, parts, [&](Range own) {
      std::fill_n(arguments.outputs[0] + own.begin * bytes, own.size() * bytes, std::byte{});
      const Range picked = {own.begin / indexing.rows * indexing.picks,
                            ceil_div(own.end, indexing.rows) * indexing.picks};
      indexing.for_each(arguments, picked, [&](int64_t pick, int64_t row) {
        std::byte* sum = arguments.outputs[0] + row * bytes;
        if (row >= own.begin && row < own.end)
          add(sum, sum, arguments.inputs[0] + pick * bytes, nullptr, indexing.width);
      });
    });
  });
}

bool is_indices(size_t input) { return input == 1; }

const bool registered = add_kernels({
    {.op = "gather", .make = make_gather, .reads_strided = is_indices},
    {.op = "scatter_add", .make = make_scatter_add, .reads_strided = is_indices},
});

}  // namespace
}  // namespace weft::cpu
