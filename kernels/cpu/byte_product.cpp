// One instruction adds four products of bytes to each of 16 sums. So a packed weight is [panels, quads, 64, 4]: each
// panel of 64 columns holds four consecutive rows side by side, and zeros past the edges.

#include "weft/kernels/cpu/byte_product.h"

#include <dnnl.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "weft/graph/ops/building.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/parallel.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace weft::cpu {
namespace {

constexpr int64_t panel_width = 64;
constexpr int64_t quad = 4;

Types infer_packed(const Node& node) {
  const Variable& b = node.inputs[0];
  return {{i8, {ceil_div(b.dim(1).value(), panel_width), ceil_div(b.dim(0).value(), quad), panel_width, quad}}};
}

Types infer_product(const Node& node) { return {{i32, {node.inputs[0].dim(0), node.inputs[2].dim(0)}}}; }

const Op& pack_bytes = define({.name = "cpu.pack_bytes", .infer = infer_packed});
const Op& byte_product = define({.name = "cpu.byte_product", .infer = infer_product});

#ifdef __x86_64__

constexpr int64_t lanes = 16;
constexpr int64_t vectors = panel_width / lanes;
constexpr int64_t block_rows = 6;  // Their sums fill 24 of the 32 registers.

// GCC keeps sums in registers only in the instruction's own type, which `__m512i` is not.
using Sums = int32_t __attribute__((vector_size(64)));

// Some rows of the result, within one panel.
struct Block {
  const uint8_t* a;
  const int8_t* panel;
  const int32_t* start;
  int32_t* y;
  int64_t depth;
  int64_t y_row;
  int64_t columns;
};

template <int64_t rows>
[[gnu::target("avx512f,avx512vnni"), gnu::always_inline]] inline void add_quad(Sums (&sums)[rows][vectors],
                                                                               const Block& block, int64_t first,
                                                                               size_t count) {
  __m512i weights[vectors];
#pragma GCC unroll 4
  for (int64_t v = 0; v < vectors; ++v) {
    weights[v] = _mm512_loadu_si512(block.panel + first * panel_width + v * lanes * quad);
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < rows; ++row) {
    int32_t bytes = 0;
    std::memcpy(&bytes, block.a + row * block.depth + first, count);
    const __m512i repeated = _mm512_set1_epi32(bytes);
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; ++v) {
      sums[row][v] = Sums(_mm512_dpbusd_epi32(__m512i(sums[row][v]), repeated, weights[v]));
    }
  }
}

template <int64_t rows>
[[gnu::target("avx512f,avx512vnni")]] void multiply(Block block) {
  const uint64_t inside = ~uint64_t{0} >> (panel_width - block.columns);
  Sums sums[rows][vectors];
#pragma GCC unroll 24
  for (int64_t i = 0; i < rows * vectors; ++i) {
    const int64_t column = i % vectors * lanes;
    sums[i / vectors][i % vectors] =
        Sums(_mm512_maskz_loadu_epi32(static_cast<__mmask16>(inside >> column), block.start + column));
  }
  const int64_t whole = block.depth / quad * quad;
  if (whole < block.depth) add_quad<rows>(sums, block, whole, static_cast<size_t>(block.depth - whole));
  for (int64_t first = 0; first < whole; first += quad) add_quad<rows>(sums, block, first, quad);
#pragma GCC unroll 24
  for (int64_t i = 0; i < rows * vectors; ++i) {
    const int64_t column = i % vectors * lanes;
    _mm512_mask_storeu_epi32(block.y + i / vectors * block.y_row + column, static_cast<__mmask16>(inside >> column),
                             __m512i(sums[i / vectors][i % vectors]));
  }
}

std::unique_ptr<Kernel> make_packing(const Signature& signature, int /*threads*/) {
  const int64_t depth = signature.inputs[0].shape[0];
  const int64_t width = signature.inputs[0].shape[1];
  const int64_t panel_bytes = ceil_div(depth, quad) * quad * panel_width;
  return kernel_from("pack bytes", [=](const Arguments& arguments) {
    const auto* b = arguments.input<int8_t>(0);
    for (int64_t left = 0; left < width; left += panel_width) {
      int8_t* panel = arguments.output<int8_t>() + left / panel_width * panel_bytes;
      const int64_t columns = std::min(panel_width, width - left);
      std::fill_n(panel, panel_bytes, 0);
      for (int64_t row = 0; row < depth; ++row) {
        int8_t* target = panel + row / quad * quad * panel_width + row % quad;
        for (int64_t column = 0; column < columns; ++column) target[column * quad] = b[row * width + left + column];
      }
    }
  });
}

std::unique_ptr<Kernel> make_product(const Signature& signature, int threads) {
  static constexpr std::array by_rows = {multiply<1>, multiply<2>, multiply<3>, multiply<4>, multiply<5>, multiply<6>};
  const int64_t rows = signature.inputs[0].shape[0];
  const int64_t depth = signature.inputs[0].shape[1];
  const int64_t width = signature.outputs[0].shape[1];
  const int64_t panel_bytes = ceil_div(depth, quad) * quad * panel_width;
  const int64_t blocks = ceil_div(rows, block_rows);
  const int parts = parts_for(static_cast<double>(rows * width) * static_cast<double>(depth) / 32, threads);
  return kernel_from("byte matmul", [=](const Arguments& arguments) {
    for_shares(ceil_div(width, panel_width) * blocks, parts, [&](Range share) {
      for (int64_t job = share.begin; job < share.end; ++job) {
        const int64_t row = job % blocks * block_rows;
        const int64_t left = job / blocks * panel_width;
        by_rows[std::min(block_rows, rows - row) - 1]({.a = arguments.input<uint8_t>(0) + row * depth,
                                                       .panel = arguments.input<int8_t>(1) + job / blocks * panel_bytes,
                                                       .start = arguments.input<int32_t>(2) + left,
                                                       .y = arguments.output<int32_t>() + row * width + left,
                                                       .depth = depth,
                                                       .y_row = width,
                                                       .columns = std::min(panel_width, width - left)});
      }
    });
  });
}

const bool has_kernels = add_kernels({{"cpu.pack_bytes", make_packing}, {"cpu.byte_product", make_product}});

#endif

// This keeps the composite whole until it is lowered.
const bool registered = add_kernels({{"byte_matmul"}});

bool has_vnni() {
#ifdef __x86_64__
  // oneDNN's answer heeds WEFT_CPU_ISA.
  return (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx512_core_vnni) == dnnl_cpu_isa_avx512_core_vnni;
#else
  return false;
#endif
}

}  // namespace

Variable lower_byte_matmul(const Node& node, const Variables& inputs) {
  const Variable& a = inputs[0];
  const Attributes work = {{"multiply_adds", Dims{a.dim(0), a.dim(1), inputs[2].dim(0)}}};
  if (has_vnni()) return apply(byte_product, {a, apply(pack_bytes, {inputs[1]}), inputs[2]}, work);
  return apply(product, {cast(a, i16), packed_matrix(cast(inputs[1], i16)), inputs[2]},
               Attributes(work).set("dims", node.types[0].dims).set("packed", int64_t{1}).set("bias", int64_t{2}));
}

}  // namespace weft::cpu
