// Products with a sparse matrix, and replacing rows in place.

#include <algorithm>
#include <bit>

#include "weft/kernels/cuda/sequences.h"

namespace weft::cuda {
namespace {

constexpr int64_t threads_for_ordered_sums = int64_t{1} << 16;

// As in device/put_rows.cuh.
enum class Stage : uint8_t { reset, compete, copy };

}  // namespace

// The 16-bit floats are summed in float32, in scratch, and rounded once.
WorkPointer make_sparse_product(const Request& request) {
  const Layout& result = request.outputs[0];
  const Layout sums = {arithmetic_type(result.dtype), result.shape, result.strides};
  const size_t sums_bytes = element_count(sums.shape) * size_of(sums.dtype);
  const std::shared_ptr<Work> round = sums == result ? nullptr : make_copy(request.gpu, sums, result);
  const bool uses_atomics = !request.options.deterministic;
  const int64_t entries = request.inputs[0].shape[0];
  const int64_t width = result.shape[1];
  const auto wanted = static_cast<uint64_t>(std::clamp<int64_t>(threads_for_ordered_sums / width, 1, result.shape[0]));
  const int64_t owners = uses_atomics ? entries : static_cast<int64_t>(std::bit_floor(wanted));
  Words rest = {entries, result.shape[0], request.inputs[3].shape[0], width, owners};
  append(rest, request.index_check());
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    std::byte* target = round ? arguments.scratch : arguments.outputs[0];
    clear(target, sums_bytes, stream);
    Words words(arguments.inputs, arguments.inputs + 4);
    words.emplace_back(target);
    append(words, rest);
    program.launch(grid_for(owners * width), words, stream);
    if (round) launch_copy(*round, target, arguments.outputs[0], stream);
  };
  return make_work(request, Source("sparse_product").type("T", result.dtype).constant("uses_atomics", uses_atomics),
                   round ? sums_bytes : 0, launch);
}

WorkPointer make_put_rows(const Request& request) {
  const Layout table = request.outputs[0];
  const int64_t picks = request.inputs[1].shape[0];
  const std::shared_ptr<Work> copy = make_copy(request.gpu, table, table);
  const Words check = request.index_check();
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    if (arguments.inputs[0] != arguments.outputs[0])
      launch_copy(*copy, arguments.inputs[0], arguments.outputs[0], stream);
    for (const Stage stage : {Stage::reset, Stage::compete, Stage::copy}) {
      const int64_t width = stage == Stage::copy ? table.shape[1] : 1;
      Words words = {arguments.inputs[1], arguments.inputs[2], arguments.outputs[0], arguments.scratch};
      append(words, Words{static_cast<int64_t>(stage), picks, table.shape[0], width});
      append(words, check);
      program.launch(grid_for(picks * width), words, stream);
    }
  };
  return make_work(request, Source("put_rows").type("T", table.dtype), table.shape[0] * sizeof(uint64_t), launch);
}

}  // namespace weft::cuda
