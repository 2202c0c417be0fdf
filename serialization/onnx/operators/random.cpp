#include "weft/graph/leaves.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/symbol.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

// ONNX names no generator, so a seed promises no particular numbers. The executor's seed makes runs repeat.
void ignore_seed(Call& call) { call.ignore("seed"); }

Type stated_type(Call& call) { return {call.dtype("dtype", f32), dims_of(call.integers("shape"))}; }

Type type_like_input(Call& call) {
  const Variable x = call.input(0);
  return {call.dtype("dtype", x.dtype()), x.dims()};
}

template <Type (*type_of)(Call&)>
Variables uniform(Call& call) {
  ignore_seed(call);
  const double low = call.real("low", 0);
  return {random_uniform(type_of(call)) * (call.real("high", 1) - low) + low};
}

template <Type (*type_of)(Call&)>
Variables normal(Call& call) {
  ignore_seed(call);
  return {random_normal(type_of(call)) * call.real("scale", 1) + call.real("mean", 0)};
}

Variables lower_bernoulli(Call& call) {
  ignore_seed(call);
  const Variable chances = widen(call.input(0));
  return {cast(random_uniform(chances.type()) < chances, type_like_input(call).dtype)};
}

// The greatest of the logits plus Gumbel noise is a draw from their softmax.
Variables lower_multinomial(Call& call) {
  ignore_seed(call);
  const Variable logits = widen(ranked_input(call, 0, 2, "the input"));
  const Dims draws = {logits.dim(0), positive(call, "sample_size", 1), logits.dim(1)};
  const Variable noise = -log(-log(random_uniform({logits.dtype(), draws})));
  return {cast(argmax(unsqueeze(logits, 1) + noise), call.dtype("dtype", i32))};
}

// It drops in training, and in evaluation only if its input training_mode says so.
Variables lower_dropout(Call& call) {
  ignore_seed(call);
  const Variable x = call.input(0);
  if (call.opset() < 7 && !call.flag("is_test")) fail("before opset 7, only is_test = 1 is supported");
  const bool has_inputs = call.opset() >= 12;
  const DType wide = arithmetic_type(x.dtype());
  const Variable rate = has_inputs && call.has_input(1) ? cast(scalar_input(call, 1), wide)
                                                        : scalar(has_inputs ? 0.5 : call.real("ratio", 0.5), wide);
  const Variable is_kept = random_uniform({wide, x.dims()}) >= rate;
  const Variable dropped = cast(where(is_kept, widen(x) / (1 - rate), 0), x.dtype());

  Variable y = x;
  Variable mask = full({boolean, x.dims()}, 1);
  if (has_inputs && call.has_input(2) && known_number(call, 2) != 0) {
    const Variable drops = scalar_input(call, 2);
    y = where(drops, dropped, y);
    mask = where(drops, is_kept, mask);
  }
  return {by_mode(y, dropped), cast(by_mode(mask, is_kept), call.opset() < 10 ? x.dtype() : boolean)};
}

const Family family("Random numbers", {{"Bernoulli", lower_bernoulli, 15},
                                       {"Dropout", lower_dropout},
                                       {"Multinomial", lower_multinomial, 7},
                                       {"RandomNormal", normal<stated_type>},
                                       {"RandomNormalLike", normal<type_like_input>},
                                       {"RandomUniform", uniform<stated_type>},
                                       {"RandomUniformLike", uniform<type_like_input>}});

}  // namespace
}  // namespace weft::onnx_import
