// How the ONNX importer reads sizes, weights and control flow. ONNX's own cases test the operators' arithmetic.

#include <cmath>
#include <cstdlib>
#include <fstream>

#include "weft/graph/leaves.h"
#include "weft/graph/primitives.h"
#include "weft/runtime/executor.h"
#include "weft/serialization/model_file.h"
#include "weft/serialization/onnx/table.h"
#include "weft/tensor/text.h"
#include "weft/tests/serialization/onnx_text.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/files.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Tensor integers(const Shape& shape, const std::vector<int64_t>& values) { return Tensor::from(shape, values); }
std::vector<std::string> names_of(const Variables& variables) {
  std::vector<std::string> names;
  for (const Variable& variable : variables) names.push_back(variable.name());
  return names;
}

LoadOptions with_examples(const std::vector<Tensor>& examples) {
  return {.example_input = [=](const auto&, size_t index) { return examples[index]; }};
}

TEST_F(Onnx, TheTableOfOperatorsInTheDocsIsCurrent) {
  const std::filesystem::path page = WEFT_SOURCE "/docs/onnx-operators.md";
  if (std::getenv("WEFT_UPDATE_DOCS") != nullptr) std::ofstream(page) << onnx_import::operator_table();
  EXPECT_EQ(contents_of(page), onnx_import::operator_table());
}

TEST_F(Onnx, ShapeArithmeticFoldsIntoSymbols) {
  const Function model = open(R"(g (float[batch, time, 6] x) => (float[] y) <int64[1] one = {1}, int64[1] rest = {-1}> {
    lead = Shape<end = 1>(x)
    time = Shape<start = 1, end = 2>(x)
    twice = Add(time, time)
    shape = Concat<axis = 0>(lead, twice, rest)
    y = Reshape(x, shape) })");
  EXPECT_EQ(to_string(model.output().type()), "float32[batch, 2*time, 3]");
  EXPECT_EQ(count_of(model, "size") + count_of(model, "concat"), 0);
  EXPECT_EQ(first_output(model, {noise({2, 5, 6})}).shape(), (Shape{2, 10, 3}));
}

TEST_F(Onnx, SlicesOfASymbolicAxisClampAsThoseOfAFixedOne) {
  const std::vector<int64_t> positions = {INT64_MIN, -9, -2, 0, 1, 3, INT64_MAX};
  for (const int64_t step : {1, 2, -1, -3}) {
    std::string nodes;
    std::string outputs;
    for (size_t i = 0; i < positions.size() * positions.size(); ++i) {
      nodes += text(
          "a{0} = Constant<value_ints = [{1}]>() b{0} = Constant<value_ints = [{2}]>() y{0} = Slice(x, a{0}, b{0}, "
          "axis, step) ",
          i, positions[i / positions.size()], positions[i % positions.size()]);
      outputs += text("{}float[] y{}", i == 0 ? "" : ", ", i);
    }
    Executor executor(Program(open(text(
        "g (float[n] x) => ({}) <int64[1] axis = {{0}}, int64[1] step = {{{}}}> {{ {} }}", outputs, step, nodes))));
    for (const int64_t size : {0, 1, 2, 5, 12}) {
      const auto clamped = [&](int64_t position, int64_t low) {
        return std::min(std::max(position < 0 ? position + size : position, low), step > 0 ? size : size - 1);
      };
      const Values results = executor.run({counting(f32, {size})});
      for (size_t i = 0; i < results.size(); ++i) {
        Numbers expected;
        const int64_t end = clamped(positions[i % positions.size()], step > 0 ? 0 : -1);
        for (int64_t at = clamped(positions[i / positions.size()], 0); step > 0 ? at < end : at > end; at += step)
          expected.push_back(at);
        EXPECT_EQ(values_of(results[i].data()), expected) << "size " << size << ", step " << step << ", case " << i;
      }
    }
  }
}

TEST_F(Onnx, SizesThatOnlyTheRunCanCompareAreCheckedThere) {
  const Function model = open(R"(g (float[n] a, float[m] b) => (float[] y) { [join] y = Add(a, b) })");
  EXPECT_THAT(numbers(model, {counting(f32, {2}), counting(f32, {2})}), ElementsAre(0, 2));
  EXPECT_ERROR(evaluate(model, {noise({2}), noise({3})}), "the node \"join\" needs the sizes [m] to equal [n]");
}

TEST_F(Onnx, ExamplesFixTheSizesOfAGraphThatDependsOnWhichAreOne) {
  const Tensor row = counting(f32, {3});
  const Tensor one = Tensor::full(f32, {1}, 5);
  const Function sum = open("g (float[n] a, float[m] b) => (float[] y) { y = Add(a, b) }", with_examples({row, one}));
  EXPECT_THAT(numbers(sum, {row, one}), ElementsAre(5, 6, 7));
  const std::string squeeze = "g (float[n] x) => (float[] y) { y = Squeeze(x) }";
  EXPECT_EQ(open(squeeze, with_examples({one})).output().rank(), 0);
  EXPECT_EQ(open(squeeze, with_examples({row})).output().dims(), Dims{"n"});
  EXPECT_THAT(numbers(open(squeeze), {row}), ElementsAre(0, 1, 2));
  EXPECT_ERROR(evaluate(open(squeeze), {one}), "[n] has the size 1 on axis 0");
}

TEST_F(Onnx, DataDecidesSizes) {
  const Function sliced =
      open("g (float[6] x, int64[1] a, int64[1] b) => (float[] y, int64[] s) { y = Slice(x, a, b) s = Shape(y) }");
  EXPECT_THAT(numbers(sliced, {counting(f32, {6}), integers({1}, {-4}), integers({1}, {INT64_MAX})}),
              ElementsAre(2, 3, 4, 5));
  const Function size_only(sliced.inputs(), {sliced.outputs()[1]});
  EXPECT_THAT(numbers(size_only, {counting(f32, {6}), integers({1}, {1}), integers({1}, {-2})}), ElementsAre(3));
  const Function reshaped = open("g (float[2, 6] x, int64[3] shape) => (float[] y) { y = Reshape(x, shape) }");
  EXPECT_EQ(first_output(reshaped, {noise({2, 6}), integers({3}, {0, -1, 2})}).shape(), (Shape{2, 3, 2}));
  EXPECT_ERROR(evaluate(reshaped, {noise({2, 6}), integers({3}, {5, 1, 2})}), "needs the sizes");
}

TEST_F(Onnx, AnInputThatHoldsAxesIsFixedAndChecked) {
  const std::string graph = "g (float[2, 3] x, int64[1] axes) => (float[] y) { y = Unsqueeze(x, axes) }";
  EXPECT_ERROR(open(graph), "its input \"axes\" decides the form of the graph");
  const Function model = open(graph, with_examples({noise({2, 3}), integers({1}, {1})}));
  EXPECT_EQ(model.find("y"), model.output());
  EXPECT_EQ(first_output(model, {noise({2, 3}), integers({1}, {1})}).shape(), (Shape{2, 1, 3}));
  EXPECT_ERROR(evaluate(model, {noise({2, 3}), integers({1}, {0})}), "loaded for one value of its input \"axes\"");
}

TEST_F(Onnx, GivenShapesSupplyOrReplaceThoseOfTheFile) {
  const std::string graph = "g (float[] x) => (float[] y) { y = Transpose(x) }";
  EXPECT_ERROR(open(graph), "the input \"x\": the file gives no shape");
  EXPECT_EQ(open(graph, {.shapes = {{"x", {"n", 3}}}}).output().dims(), (Dims{3, "n"}));
  EXPECT_EQ(open(graph, with_examples({noise({2, 5})})).output().dims(), (Dims{5, 2}));
  EXPECT_ERROR(open(graph, {.shapes = {{"z", {1}}}}), "a shape is given for \"z\", but its inputs are [x]");
  EXPECT_EQ(to_string(open("g (float[?, ?] x) => (float[] y) { y = Identity(x) }").output().type()),
            "float32[x.0, x.1]");
}

TEST_F(Onnx, ABatchOfOneIsFreed) {
  const std::string graph = R"(g (float[1, 2, 3] x) => (float[] y)
    <int64[2] rows = {2, 3}, int64[3] back = {1, -1, 3}, int64[2] flat = {1, -1}, float[1, 1, 3] token = {7, 8, 9}> {
    a = Reshape(x, rows)
    b = Reshape(a, back)
    same = CastLike(token, b)
    c = Concat<axis = 1>(same, b)
    y = Reshape(c, flat) })";
  for (const Dim& batch : Dims{"batch", 2}) {
    const Function model = open(graph, {.shapes = {{"x", {batch, 2, 3}}}});
    EXPECT_EQ(model.output().dims(), (Dims{batch, 9}));
    EXPECT_EQ(numbers(model, {counting(f32, {2, 2, 3})}),
              (Numbers{7, 8, 9, 0, 1, 2, 3, 4, 5, 7, 8, 9, 6, 7, 8, 9, 10, 11}));
  }
}

TEST_F(Onnx, AFreedBatchMayComeAfterTheTimeOnOneAxis) {
  // As in PyTorch's MultiheadAttention.
  const std::string head = R"(g (float[1, 3, 2] x) => (float[] y)
    <int64[2] rows = {3, 2}, int64[3] back = {3, 1, 2}, float[2, 2] w = {0, 1, 1, 0}> {
    t = Transpose<perm = [1, 0, 2]>(x)
    r = Reshape(t, rows)
    p = Gemm(r, w) )";
  const LoadOptions options = {.shapes = {{"x", {"batch", 3, 2}}}};
  EXPECT_EQ(numbers(open(head + "u = Reshape(p, back) y = Transpose<perm = [1, 0, 2]>(u) }", options),
                    {counting(f32, {2, 3, 2})}),
            (Numbers{1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10}));
  EXPECT_ERROR(open(head + "by_sample = Reshape(x, rows) y = Add(p, by_sample) }", options),
               "works across the samples");
}

TEST_F(Onnx, IndicesIntoOneSampleServeEachOfAFreedBatch) {
  for (const char* nodes : {"flat = Reshape(x, all) y = Gather(flat, places)", "y = GatherND(x, pairs)"}) {
    const Function model = open(text(R"(g (float[1, 3] x) => (float[] y)
      <int64[1] all = {{-1}}, int64[1, 2] places = {{2, 0}}, int64[1, 2, 2] pairs = {{0, -1, 0, 0}}> {{ {} }})",
                                     nodes),
                                {.shapes = {{"x", {"batch", 3}}}});
    EXPECT_THAT(numbers(model, {counting(f32, {2, 3})}), ElementsAre(2, 0, 5, 3));
  }
}

TEST_F(Onnx, ScattersCombineEqualIndices) {
  const Values inputs = {integers({3}, {-9, 2, 4}), integers({5}, {0, -1, 0, 2, 0}), integers({5}, {1, 3, 2, 7, -3})};
  for (const auto& [reduction, expected] : std::map<std::string, Numbers>{
           {"none", {-3, 2, 7}}, {"mul", {54, 2, 84}}, {"max", {2, 2, 7}}, {"mean", {-3, 2, 4}}}) {
    const std::string graph = text(
        R"(g (int64[3] x, int64[n] i, int64[n] u) => (int64[3] y) {{ y = ScatterElements<reduction = "{}">(x, i, u) }})",
        reduction);
    EXPECT_EQ(numbers(open(parse(graph, 29)), inputs), expected) << reduction;
  }
}

TEST_F(Onnx, TheFirstAndMiddleBinsOfARealSignalAreExactlyReal) {
  const Function model = open("g (float[1, 20, 1] x) => (float[] y) { y = DFT<onesided = 1>(x) }");
  const Numbers spectrum = numbers(model, {noise({1, 20, 1})});
  EXPECT_EQ(spectrum[1], 0);
  EXPECT_EQ(spectrum.back(), 0);
}

TEST_F(Onnx, PaddingThatAModelComputesKeepsItsFormulasShort) {
  // As TensorFlow pads for a window of 3 and a stride of 2, twelve times over.
  std::string nodes;
  for (int i = 0; i < 12; ++i) {
    nodes += text(
        R"(n{0} = Shape<start = 2>(x{0}) up{0} = Add(n{0}, one) half{0} = Div(up{0}, two) even{0} = Mul(half{0}, two)
      over{0} = Sub(even{0}, n{0}) lack{0} = Add(over{0}, one) sum{0} = Max(lack{0}, zero) a{0} = Div(sum{0}, two) b{0} = Sub(sum{0}, a{0})
      pads{0} = Concat<axis = 0>(zero, zero, a{0}, zero, zero, b{0}) p{0} = Pad(x{0}, pads{0})
      x{1} = MaxPool<kernel_shape = [3], strides = [2]>(p{0}) )",
        i, i + 1);
  }
  const Function model =
      open("g (float[1, 1, n] x0) => (float[] x12) <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}> {" +
           nodes + "}");
  EXPECT_EQ(first_output(model, {noise({1, 1, 8193})}).shape(), (Shape{1, 1, 3}));
}

TEST_F(Onnx, TheNodeThatKeepsABatchAtOneIsNamed) {
  for (const char* node :
       {"Squeeze(x, zero)", "ReduceSum(x)", "Softmax<axis = 0>(x)", "Concat<axis = 0>(x, x)", "MatMul(x, t)"}) {
    const std::string graph = text(
        "g (float[1, 4] x) => (float[] y) <int64[1] zero = {{0}}> {{ "
        "t = Transpose(x) [culprit] "
        "y = {} }}",
        node);
    EXPECT_THAT(error_of([&] { open(graph, {.shapes = {{"x", {"batch", 4}}}}); }),
                AllOf(HasSubstr("\"culprit\""), HasSubstr("cannot be freed")));
  }
}

TEST_F(Onnx, WeightsAreParametersAndSettingsAreConstants) {
  const Function model = open(R"(g (float[n, 2] x) => (float[] y) <float[2, 2] w = {1, 2, 3, 4}, float epsilon = {0.1},
    float[1] scale = {2}, float[1] head_bias = {0}, float[1, 2] mask = {0, -1e9}, float[2] ones = {1, 1}, float[2] zeros = {0, 0}> {
    [project] a = MatMul(x, w)
    b = Sum(a, epsilon, scale, head_bias)
    c = Add(b, mask)
    variance = Identity(ones)
    y = BatchNormalization(c, ones, zeros, zeros, variance) })");
  EXPECT_THAT(names_of(model.trainable_parameters()), testing::UnorderedElementsAre("w", "head_bias", "ones", "zeros"));
  EXPECT_EQ(model.parameters().size(), 6);
  const Tensor x = counting(f32, {1, 2});
  for (const char* name : {"project", "a"})
    EXPECT_THAT(numbers(Function(model.inputs(), {model.find(name)}), {x}), ElementsAre(3, 4));
  Executor(Program(model, {.mode = Mode::training})).run({noise({8, 2})});
  EXPECT_NE(model.find("variance").value().to_vector<float>()[0], 1);
  EXPECT_THAT(values_of(model.find("ones").value()), ElementsAre(1, 1));
}

TEST_F(Onnx, ALayerAppliedTwiceSharesItsStatisticsAndFillersAreNoWeights) {
  const Function model = open(R"(g (float[n, 2] x) => (float[] y)
    <float[2] val_3 = {0, 0}, float[2] mean = {3, 4}, float[2] variance = {5, 6}> {
    ones = Constant<value_floats = [1.0, 1.0]>()
    h = BatchNormalization(x, ones, val_3, mean, variance)
    y = BatchNormalization(h, ones, val_3, mean, variance) })");
  EXPECT_THAT(names_of(model.parameters()), testing::UnorderedElementsAre("mean", "variance"));
}

TEST_F(Onnx, RefusalsNameEveryOperatorAndAnyAttribute) {
  EXPECT_ERROR(open(R"(g (float[1] x, bool c) => (float[1] y) {
    [first] a = own.Foo(x)
    b = own.Foo(a)
    y = If(c) <then_branch = t () => (float[1] u) { [inner] u = Gelu(b) }, else_branch = e () => (float[1] v) { v = Identity(x) }> })"),
               R"(unsupported operators: Gelu (opset 17) at "inner"; own.Foo (opset 1) at "first" and 1 more)");
  EXPECT_ERROR(open("g (float[1] x) => (float[1] y) { [odd] y = Transpose<twice = 1>(x) }"),
               R"(node "odd" (Transpose, opset 17): the attribute "twice" is not supported)");
  EXPECT_ERROR(open("g (float[1] x) => (float[1] y) { y = Transpose(x, x) }"), "its input 1, \"x\", is not supported");
  EXPECT_ERROR(open("g (float[1] x) => (float[1] y) { y = Transpose(z) }"), "gives the value \"z\"");
  EXPECT_ERROR(open("g (float[1] x) => (float[1] y) { y = Cast<to = 17>(x) }"), "no element type float8e4m3fn");
  EXPECT_ERROR(open("g (string[1] x) => (string[1] y) { y = Identity(x) }"),
               "the input \"x\": Weft has no element type string");
  EXPECT_ERROR(open("g (float[1] x) => (int64[1] y) { y = Identity(x) }"), "the output \"y\": the file says int64");
  EXPECT_ERROR(open(parse("g (float[1] x) => (float[1] y) { y = Identity(x) }", 99)), "it uses opset 99");
}

TEST_F(Onnx, LocalFunctionsTakeAttributesAndMayNotRecurse) {
  const std::string header = R"(<domain: "own", opset_import: ["" : 17, "own" : 1]>)";
  const Function model =
      open("g (float[2] x) => (float[2] y) { a = own.Scale(x) y = own.Outer<by = 5.0>(a) }" + header +
           "Scale <factor: float = 2.0> (x) => (y) { c = Constant<value_float: float = @factor>() y = Mul(x, c) }" +
           header + "Outer <by> (x) => (y) { y = own.Scale<factor: float = @by>(x) }");
  EXPECT_THAT(numbers(model, {counting(f32, {2})}), ElementsAre(0, 10));
  EXPECT_ERROR(open("g (float[2] x) => (float[2] y) { y = own.F(x) }" + header + "F (x) => (y) { y = own.F(x) }"),
               "nested more than 32 deep");
}

TEST_F(Onnx, RawBytesAreReadAtAnyOffsetAndCounted) {
  onnx::ModelProto model = parse("g () => (double[2] y) <double[2] w = {0, 0}> { y = Identity(w) }");
  onnx::TensorProto& weight = *model.mutable_graph()->mutable_initializer(0);
  const Numbers stored = {0.1, -7};
  weight.clear_double_data();
  weight.set_raw_data(std::string(reinterpret_cast<const char*>(stored.data()), sizeof(double) * stored.size()));
  for (size_t shift = 0; shift < sizeof(double); ++shift) {
    model.set_producer_name(std::string(shift, 'x'));
    EXPECT_EQ(numbers(open(model), {}), stored);
  }
  weight.set_dims(0, int64_t{1} << 61);
  EXPECT_ERROR(open(model), "the tensor \"w\": it has 16 bytes");
}

TEST_F(Onnx, ExternalDataComesOnlyFromInsideTheFolder) {
  const TemporaryFolder outside;
  const std::vector<float> stored = {9, 1, 2};
  const std::string_view bytes(reinterpret_cast<const char*>(stored.data()), sizeof(float) * stored.size());
  std::filesystem::create_directory(folder / "data");
  folder.write("data/w.bin", bytes);
  std::filesystem::create_symlink(outside.write("w.bin", bytes), folder / "link.bin");
  const auto open_with = [&](const std::string& location, const std::string& offset) {
    return open(text(R"(g () => (float[2] y) <float[2] w = ["location": "{}", "offset": "{}"]> {{ y = Identity(w) }})",
                     location, offset));
  };
  EXPECT_THAT(numbers(open_with("data/w.bin", "4"), {}), ElementsAre(1, 2));
  for (const auto& location :
       {outside / "w.bin", ".." / outside.path().filename() / "w.bin", std::filesystem::path("link.bin")}) {
    EXPECT_ERROR(open_with(location, "4"), "not a file inside the model's folder");
  }
  EXPECT_ERROR(open_with("missing/../link.bin", "4"), "No such file");
  EXPECT_ERROR(open_with("data/w.bin", "8"), "cut short");
  EXPECT_ERROR(open_with("data/w.bin", "-4"), "is not a count of bytes");
  EXPECT_ERROR(open_with("missing.bin", "0"), "missing.bin");
}

TEST_F(Onnx, BranchesMayDifferInSizeAndOnlyOneRuns) {
  const Function model = open(R"(g (float[n] x, bool[1] c) => (float[] y) <int64[1] far = {4}> {
    y = If(c) <then_branch = t () => (float[] u) { u = Concat<axis = 0>(x, x) },
               else_branch = e () => (float[] v) { v = Gather(x, far) }> })");
  EXPECT_THAT(numbers(model, {counting(f32, {2}), Tensor::full(boolean, {1}, 1)}), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(numbers(model, {counting(f32, {5}), Tensor::full(boolean, {1}, 0)}), ElementsAre(4));
}

TEST_F(Onnx, LoopsEndByTheirCountOrTheirCondition) {
  const Function model = open(R"(g (int64 limit, float[1] x) => (float[1] y, float[] all) <float bound = {20}> {
    y, all = Loop(limit, "", x) <body = b (int64 i, bool c, float[1] v) => (bool[1] more, float[1] next, float[1] out) {
      next = Add(v, v)
      more = Less(next, bound)
      out = Identity(v) }> })");
  for (const auto& [limit, expected] : std::map<int64_t, Numbers>{{0, {}}, {2, {3, 6}}, {INT64_MAX, {3, 6, 12}}}) {
    const Values results = evaluate(model, {Tensor::scalar(limit), Tensor::full(f32, {1}, 3)});
    EXPECT_EQ(results[0].data().item(), 3 << expected.size());
    EXPECT_EQ(values_of(results[1].data()), expected);
  }
}

TEST_F(Onnx, AStateMayGrowOnlyForAKnownCountOfRounds) {
  const std::string graph = R"(g (int64 limit, float[n] x) => (float[] y) {
    y = Loop(limit, "", x) <body = b (int64 i, bool c, float[] v) => (bool more, float[] next) {
      next = Concat<axis = 0>(v, v)
      more = Identity(c) }> })";
  EXPECT_ERROR(open(graph), "a value grows from float32[n] to float32[2*n]");
  EXPECT_EQ(open(graph, with_examples({Tensor::scalar(int64_t{3}), noise({2})})).output().dims(), Dims{Dim("n") * 8});
}

TEST_F(Onnx, ALoopOverASequenceIsUnrolled) {
  const std::string graph = R"(g (float[n, 2] x) => (float[] y) {
    rows = SplitToSequence<keepdims = 0>(x)
    count = SequenceLength(rows)
    none = SequenceEmpty()
    all = Loop(count, "", none) <body = b (int64 i, bool c, seq(float[2]) so_far) => (bool more, seq(float[2]) next) {
      row = SequenceAt(rows, i)
      front = Constant<value_int = 0>()
      next = SequenceInsert(so_far, row, front)
      more = Identity(c) }>
    y = ConcatFromSequence<axis = 0>(all) })";
  EXPECT_ERROR(open(graph), "expected a fixed count");
  const Tensor x = counting(f32, {3, 2});
  EXPECT_THAT(numbers(open(graph, with_examples({x})), {x}), ElementsAre(4, 5, 2, 3, 0, 1));
}

TEST_F(Onnx, AScanOverABatchIsWeftsScanAndAnyOtherALoop) {
  const auto scan = [&](const std::string& step) {
    return open(text(R"(g (float[2, 1] start, float[t, 2, 1] x) => (float[] all, float[] y) {{
      y, all = Scan(start, x) <num_scan_inputs = 1, scan_input_directions = [1], body = b (float[] s, float[] v) => (float[] n, float[] o) {{
        {} n = Add(p, v) o = Identity(n) }}> }})",
                     step));
  };
  const Values inputs = {Tensor::zeros(f32, {2, 1}), counting(f32, {3, 2, 1})};
  const Function by_rows = scan("p = Identity(s)");
  EXPECT_EQ(count_of(by_rows, "scan"), 1);
  EXPECT_THAT(numbers(by_rows, inputs), ElementsAre(4, 5, 6, 8, 6, 9));
  const Function mixing = scan("p = ReduceMax(s)");
  EXPECT_EQ(count_of(mixing, "while_loop"), 1);
  EXPECT_THAT(numbers(mixing, inputs), ElementsAre(4, 5, 7, 8, 8, 9));
}

TEST_F(Onnx, DamagedFilesGiveAResultOrAnError) {
  const std::string bytes =
      parse(attention_with("hide = Equal(keep, zero) logits = Where(hide, lowest, s)")).SerializeAsString();
  EXPECT_ERROR(load(folder.write("cut.onnx", bytes.substr(0, bytes.size() / 2))), "cut short or damaged");
  size_t refused = 0;
  for (size_t position = 0; position < bytes.size(); ++position) {
    std::string damaged = bytes;
    damaged[position] = static_cast<char>(damaged[position] ^ (1 << position % 8));
    refused +=
        error_of([&] { Program(load(folder.write("damaged.onnx", damaged))); }).starts_with("cannot read") ? 1 : 0;
  }
  EXPECT_GT(refused, bytes.size() / 2);
}

}  // namespace
}  // namespace weft::test
