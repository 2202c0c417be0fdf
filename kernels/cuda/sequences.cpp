#include "weft/kernels/cuda/sequences.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/kernels/reference/segments.h"
#include "weft/tensor/text.h"

namespace weft::cuda {
namespace {

constexpr int64_t threads_to_fill_a_gpu = int64_t{1} << 16;
constexpr int64_t shortest_piece = 64;  // Of a cumulative sum: less is not worth a second launch.
constexpr int64_t first_run_length = 64;
constexpr int64_t tokens_per_thread = 8;

class CustomWork final : public Work {
 public:
  using Launcher = std::function<void(const Program&, const Arguments&, CUstream)>;

  CustomWork(const Request& request, const Source& source, size_t scratch_bytes, Launcher launch)
      : name_(request.node.op->name),
        program_(request.gpu, source),
        scratch_bytes_(scratch_bytes),
        launch_(std::move(launch)) {}

  std::string name() const override { return "cuda " + name_; }
  size_t scratch_bytes() const override { return scratch_bytes_; }
  void launch(const Arguments& arguments, CUstream stream) override { launch_(program_, arguments, stream); }

 private:
  std::string name_;
  Program program_;
  size_t scratch_bytes_;
  Launcher launch_;
};

constexpr const void* none = nullptr;

}  // namespace

WorkPointer make_work(const Request& request, const Source& source, size_t scratch_bytes, CustomWork::Launcher launch) {
  return std::make_unique<CustomWork>(request, source, scratch_bytes, std::move(launch));
}

Words check_with(const Request& request, const Faults::Wording& wording) {
  return request.gpu.part<Faults>().check_for(describe(request.node), wording);
}

OffsetsInput::OffsetsInput(const Request& request, size_t input, int64_t tokens)
    : input_(input),
      sequences_(request.inputs[input].shape[0] - 1),
      rest_{request.inputs[input].strides[0], sequences_, tokens} {
  if (sequences_ < 0) reference::check_offsets({}, tokens);
  append(rest_,
         check_with(request, [](int64_t end, int64_t) { return text("its offsets do not rise from 0 to {}", end); }));
}

void OffsetsInput::append_to(Words& words, const Arguments& arguments) const {
  words.emplace_back(arguments.inputs[input_]);
  append(words, rest_);
}

WorkPointer make_cumsum(const Request& request) {
  const Layout& x = request.inputs[0];
  const int64_t length = x.shape[1];
  const int64_t width = x.shape[2];
  const int64_t lines = x.shape[0] * width;
  const int64_t piece_length = std::max({shortest_piece, static_cast<int64_t>(std::sqrt(length)),
                                         divide_up(length, divide_up(threads_to_fill_a_gpu, lines))});
  const int64_t pieces = divide_up(length, piece_length);
  const int64_t count = lines * pieces;
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    const auto launch_into = [&](const void* result) {
      program.launch(grid_for(count),
                     {arguments.inputs[0], result, arguments.scratch, count, length, width, pieces, piece_length},
                     stream);
    };
    if (pieces > 1) launch_into(none);
    launch_into(arguments.outputs[0]);
  };
  return make_work(request, Source("cumsum").type("T", x.dtype), pieces > 1 ? count * sizeof(double) : 0, launch);
}

// Each pass doubles the sorted runs, from one half of the scratch into the other, and the last into the result.
WorkPointer make_argsort(const Request& request) {
  const Layout& x = request.inputs[0];
  const int64_t length = x.shape[1];
  const int64_t count = element_count(x.shape);
  const int64_t kept = request.outputs[0].shape[1];
  const size_t half = length > first_run_length ? count * sizeof(int64_t) : 0;
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    reference::check_sorted_count(kept, length);
    const void* order = none;
    for (int64_t sorted = first_run_length; order != arguments.outputs[0]; sorted *= 2) {
      const bool is_last = sorted >= length;
      const std::byte* spare = arguments.scratch + (order == arguments.scratch ? half : 0);
      const void* result = is_last ? arguments.outputs[0] : spare;
      const int64_t run_length = order == none ? sorted : sorted / 2;
      program.launch(grid_for(count),
                     {arguments.inputs[0], order, result, count, length, run_length, is_last ? kept : length}, stream);
      order = result;
    }
  };
  const int64_t is_descending = request.node.attributes.integer("descending");
  return make_work(request, Source("argsort").type("T", x.dtype).constant("is_descending", is_descending), 2 * half,
                   launch);
}

WorkPointer make_segment_ids(const Request& request) {
  const int64_t tokens = request.outputs[0].shape[0];
  const OffsetsInput offsets(request, 0, tokens);
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    Words words = {arguments.outputs[0]};
    offsets.append_to(words, arguments);
    program.launch(grid_for(tokens), words, stream);
  };
  return make_work(request, Source("segment_ids"), 0, launch);
}

WorkPointer make_segment_reduce(const Request& request) {
  const Layout& x = request.inputs[0];
  const OffsetsInput offsets(request, 1, x.shape[0]);
  const int64_t width = x.shape[1];
  const int64_t results = offsets.sequences() * width;
  const int64_t team =
      team_for(std::min(x.shape[0] / offsets.sequences() / tokens_per_thread, threads_to_fill_a_gpu / results));
  const auto launch = [=](const Program& program, const Arguments& arguments, CUstream stream) {
    Words words = {arguments.inputs[0], arguments.outputs[0], width, team};
    offsets.append_to(words, arguments);
    program.launch({.blocks = divide_up(results, block_size / team)}, words, stream);
  };
  const std::string reducer = text("using Reducer = reducer::{};\n", request.node.attributes.text("kind"));
  return make_work(request, Source("segment_reduce").type("T", x.dtype).code(reducer), 0, launch);
}

WorkPointer make_checked(const Request& request) {
  const int64_t count = request.inputs[0].shape[0];
  const std::string cause = request.node.attributes.text("cause");
  Words words = {count};
  append(words, check_with(request, [=](int64_t index, int64_t) { return text("{} {}", cause, index); }));
  return make_single_launch(request, Source("checked"), grid_for(count), words);
}

}  // namespace weft::cuda
