// The kernels of sequence_primitives.h.

#include "weft/kernels/reference/segments.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/parallel.h"

namespace weft::cpu {
namespace {

namespace arithmetic = reference::arithmetic;

// Columns that are accumulated together.
constexpr int64_t block_width = 64;

// In float32, the error of a sum would grow with the length of the sequence.
template <class T>
using Accumulators = std::array<std::conditional_t<std::is_floating_point_v<T>, double, T>, block_width>;

bool takes_wide(const Node& node) {
  const DType dtype = node.inputs[0].dtype();
  return dtype == f32 || dtype == f64 || dtype == i64;
}

template <class Make>
std::unique_ptr<Kernel> by_input_type(const Signature& signature, const Make& make) {
  const DType dtype = signature.inputs[0].dtype;
  if (dtype == f32) return make.template operator()<float>();
  return dtype == f64 ? make.template operator()<double>() : make.template operator()<int64_t>();
}

int parts_for_input(const Signature& signature, double work_per_element, int threads) {
  return parts_for(static_cast<double>(element_count(signature.inputs[0].shape)) * work_per_element, threads);
}

// Calls `visit(group, first column, columns)` for each block of the columns of each group of rows.
template <class Visit>
void for_blocks(int64_t groups, int64_t width, int parts, const Visit& visit) {
  const int64_t blocks = ceil_div(width, block_width);
  for_shares(groups * blocks, parts, [&](Range share) {
    for (int64_t task = share.begin; task < share.end; ++task) {
      const int64_t column = task % blocks * block_width;
      visit(task / blocks, column, static_cast<size_t>(std::min(block_width, width - column)));
    }
  });
}

std::unique_ptr<Kernel> make_cumsum(const Signature& signature, int threads) {
  const Shape shape = signature.inputs[0].shape;
  const int parts = parts_for_input(signature, 2, threads);
  return by_input_type(signature, [&]<class T>() {
    return kernel_from("cumsum", [=](const Arguments& arguments) {
      for_blocks(shape[0], shape[2], parts, [&](int64_t group, int64_t column, size_t columns) {
        Accumulators<T> sums{};
        for (int64_t row = group * shape[1]; row < (group + 1) * shape[1]; ++row) {
          const T* x = arguments.input<T>(0) + row * shape[2] + column;
          T* y = arguments.output<T>() + row * shape[2] + column;
          for (size_t i = 0; i < columns; ++i) {
            sums[i] = arithmetic::add(sums[i], decltype(+sums[i]){x[i]});
            y[i] = static_cast<T>(sums[i]);
          }
        }
      });
    });
  });
}

// Ties go by position, so that sorts which need no memory are stable.
template <class T>
void sort_row(const T* keys, std::span<int64_t> order, int64_t count, bool is_descending) {
  const auto comes_first = [&](int64_t a, int64_t b) {
    if (reference::sorts_before(keys[a], keys[b])) return !is_descending;
    return reference::sorts_before(keys[b], keys[a]) ? is_descending : a < b;
  };
  std::iota(order.begin(), order.end(), 0);
  if (count < std::ssize(order) / 4) {
    std::partial_sort(order.begin(), order.begin() + count, order.end(), comes_first);
  } else {
    std::sort(order.begin(), order.end(), comes_first);
  }
}

std::unique_ptr<Kernel> make_argsort(const Signature& signature, int threads) {
  const int64_t rows = signature.inputs[0].shape[0];
  const int64_t length = signature.inputs[0].shape[1];
  const int64_t count = signature.outputs[0].shape[1];
  reference::check_sorted_count(count, length);
  const bool is_descending = signature.node.attributes.integer("descending") != 0;
  const auto parts = static_cast<int>(std::min<int64_t>(rows, parts_for_input(signature, 32, threads)));
  return by_input_type(signature, [&]<class T>() {
    const auto run = [=](const Arguments& arguments) {
      in_parallel(parts, [&](int part) {
        const std::span order(reinterpret_cast<int64_t*>(arguments.scratch) + part * length,
                              static_cast<size_t>(length));
        const Range share = share_of(rows, part, parts);
        for (int64_t row = share.begin; row < share.end; ++row) {
          sort_row(arguments.input<T>(0) + row * length, order, count, is_descending);
          std::copy_n(order.begin(), count, arguments.output<int64_t>() + row * count);
        }
      });
    };
    return kernel_from("argsort", run, static_cast<size_t>(parts * length) * sizeof(int64_t));
  });
}

std::unique_ptr<Kernel> make_segment_ids(const Signature& signature, int /*threads*/) {
  const auto count = static_cast<size_t>(signature.inputs[0].shape[0]);
  return kernel_from("segment_ids", [count, tokens = signature.outputs[0].shape[0]](const Arguments& arguments) {
    const std::span offsets(arguments.input<int64_t>(0), count);
    reference::check_offsets(offsets, tokens);
    auto* ids = arguments.output<int64_t>();
    for (size_t i = 0; i + 1 < count; ++i) std::fill(ids + offsets[i], ids + offsets[i + 1], i);
  });
}

template <class T, class Combine>
std::unique_ptr<Kernel> segment_reduction(const Signature& signature, int threads, T identity, Combine combine) {
  const int64_t tokens = signature.inputs[0].shape[0];
  const int64_t segments = signature.outputs[0].shape[0];
  const int64_t width = signature.outputs[0].shape[1];
  const int parts = parts_for_input(signature, 2, threads);
  return kernel_from("segment_reduce", [=](const Arguments& arguments) {
    const auto* offsets = arguments.input<int64_t>(1);
    reference::check_offsets({offsets, static_cast<size_t>(segments) + 1}, tokens);
    for_blocks(segments, width, parts, [&](int64_t segment, int64_t column, size_t columns) {
      Accumulators<T> totals;
      std::fill_n(totals.begin(), columns, identity);
      for (int64_t token = offsets[segment]; token < offsets[segment + 1]; ++token) {
        const T* x = arguments.input<T>(0) + token * width + column;
        for (size_t i = 0; i < columns; ++i) totals[i] = combine(totals[i], decltype(+totals[i]){x[i]});
      }
      std::copy_n(totals.begin(), columns, arguments.output<T>() + segment * width + column);
    });
  });
}

std::unique_ptr<Kernel> make_segment_reduce(const Signature& signature, int threads) {
  return by_input_type(signature, [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    const T lowest = Limits::has_infinity ? -highest : Limits::lowest();
    switch (reduction_of(signature.node)) {
      case ScalarOp::maximum: return segment_reduction(signature, threads, lowest, arithmetic::maximum);
      case ScalarOp::minimum: return segment_reduction(signature, threads, highest, arithmetic::minimum);
      default: return segment_reduction(signature, threads, T{0}, arithmetic::add);
    }
  });
}

std::unique_ptr<Kernel> make_checked(const Signature& signature, int /*threads*/) {
  const auto count = static_cast<size_t>(signature.inputs[0].shape[0]);
  return kernel_from("checked", [count, &node = signature.node](const Arguments& arguments) {
    const std::span values(arguments.input<int64_t>(0), count);
    reference::check_not_negative(node, values);
    std::ranges::copy(values, arguments.output<int64_t>());
  });
}

const bool registered = add_kernels({
    {.op = "cumsum", .make = make_cumsum, .takes = takes_wide},
    {.op = "argsort", .make = make_argsort, .takes = takes_wide},
    {.op = "segment_ids", .make = make_segment_ids},
    {.op = "segment_reduce", .make = make_segment_reduce, .takes = takes_wide},
    {.op = "checked", .make = make_checked},
});

}  // namespace
}  // namespace weft::cpu
