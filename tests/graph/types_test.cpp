// Type rules: what operators give, and how they refuse.

#include "weft/graph/cost.h"
#include "weft/graph/symbol.h"
#include "weft/tests/graph/graphs.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Dim tokens(const std::string& axis) { return dim_of({.kind = Symbol::Kind::tokens, .name = axis}); }
Variable integers(const Dims& dims) { return input("i", {i32, dims}); }

Variable open_parameter(const Dims& dims) {
  return parameter("w", {f32, dims}, init::custom([](const Tensor&, uint64_t) { ADD_FAILURE() << "initialized"; }));
}

TEST(Types, ElementwiseOperatorsBroadcast) {
  EXPECT_EQ(type_of(floats({"batch", 1, 3}) + floats({4, 1})), "float32[batch, 4, 3]");
  EXPECT_EQ(type_of(floats({0, 1}) * floats({5})), "float32[0, 5]");
  EXPECT_EQ(type_of(floats({2}) > floats({3, 1})), "bool[3, 2]");
  EXPECT_EQ(type_of(where(floats({2}) > 0, 1.0, 0)), "float32[2]");
  EXPECT_EQ(type_of(where(floats({2}) > 0, 1, 0)), "int64[2]");
}

TEST(Types, NumbersTakeTheDtypeBesideThem) {
  EXPECT_EQ(type_of(2.0 * integers({3})), "int32[3]");
  EXPECT_EQ(type_of(input("h", {f16, {}}) + 1), "float16[]");
  EXPECT_ERROR(integers({3}) * 0.5, "int32 can hold, but got 0.5");
  EXPECT_ERROR(input("u", {u8, {}}) + 256, "uint8 can hold");
  EXPECT_ERROR(input("u", {u64, {}}) + -1, "uint64 can hold");
  EXPECT_ERROR(input("h", {f16, {}}) * 1e6, "float16 can hold");
}

TEST(Types, Views) {
  const Variable x = floats({"batch", 4, 6});
  EXPECT_EQ(type_of(reshape(x, {-1, 8})), "float32[3*batch, 8]");
  EXPECT_EQ(type_of(reshape(x, {"batch", -1})), "float32[batch, 24]");
  EXPECT_EQ(type_of(flatten(x)), "float32[batch, 24]");
  EXPECT_EQ(type_of(move_axis(x, 0, -1)), "float32[4, 6, batch]");
  EXPECT_EQ(type_of(slice(x, 0, 1, -1)), "float32[batch - 2, 4, 6]");
  EXPECT_EQ(type_of(slice(x, 2, 1, 6, 2)), "float32[batch, 4, 3]");
  EXPECT_EQ(type_of(slice(x, 2, 6, 6, 2)), "float32[batch, 4, 0]");
  EXPECT_EQ(type_of(concat({x, x}, 0)), "float32[2*batch, 4, 6]");
  EXPECT_EQ(type_of(stack({x, x}, -1)), "float32[batch, 4, 6, 2]");
  EXPECT_EQ(type_of(chunk(x, 3)[2]), "float32[batch, 4, 2]");
  EXPECT_EQ(type_of(pad(x, 1, 1, 2)), "float32[batch, 7, 6]");
}

TEST(Types, MatmulAndIndexingFollowNumPy) {
  EXPECT_EQ(type_of(matmul(floats({3}), floats({3}))), "float32[]");
  EXPECT_EQ(type_of(matmul(floats({3}), floats({5, 3, 2}))), "float32[5, 2]");
  EXPECT_EQ(type_of(matmul(floats({5, 2, 3}), floats({3}))), "float32[5, 2]");
  EXPECT_EQ(type_of(matmul(floats({7, 1, 2, 3}), floats({"n", 3, 4}))), "float32[7, n, 2, 4]");
  EXPECT_EQ(type_of(gather(floats({2, 3, 4}), integers({"n", 5}), 1)), "float32[2, n, 5, 4]");
  EXPECT_EQ(type_of(gather(floats({2, 3}), 1, 1)), "float32[2]");
  EXPECT_EQ(type_of(take_along_axis(floats({2, 3, 4}), integers({1, 5, 4}), 1)), "float32[2, 5, 4]");
}

TEST(Types, Windows) {
  const Variable x = floats({"batch", 4, 9, "w"});
  EXPECT_EQ(type_of(conv(x, floats({6, 2, 3, 3}), {.stride = {2, 1}, .padding = 1, .groups = 2})),
            "float32[batch, 6, 5, w]");
  EXPECT_EQ(type_of(conv(x, floats({6, 4, 2, 2}), {.padding = 0, .padding_after = 1})), "float32[batch, 6, 9, w]");
  EXPECT_EQ(type_of(conv_transpose(x, floats({4, 5, 3, 3}), {.stride = 2, .padding = 1, .output_padding = 1})),
            "float32[batch, 5, 18, 2*w]");
  EXPECT_EQ(type_of(max_pool(x, {2, 1})), "float32[batch, 4, 4, w]");
  EXPECT_EQ(type_of(global_average_pool(x)), "float32[batch, 4]");
}

TEST(Types, OperatorsThatChangeNothingGiveTheirArgument) {
  const Variable x = floats({"batch", 3});
  for (const Variable& y : {reshape(x, {-1, 3}), transpose(x, {0, 1}), cast(x, f32), sum(x, {}), broadcast(x, x.dims()),
                            slice(x, 1, 0, 3), concat({x}), pad(x, 0, 0, 0), dropout(x, 0)}) {
    EXPECT_EQ(y, x);
  }
}

TEST(Types, PerTokenOperatorsKeepTheTokenAxis) {
  const Dim count = tokens("words");
  const Variable words = integers({count});
  const Variable x = embedding(10, 4)(words);
  for (const Variable& y : {x, dense(3)(x), layer_norm()(x), batch_norm()(x), dropout(0.5)(x), softmax(x), argmax(x),
                            cross_entropy(x, words), is_correct(x, words), one_hot(words, 3), gather(x, 1, 1),
                            chunk(x, 2)[0], flatten(reshape(x, {-1, 2, 2})), gradients(mean(gelu(x)), {x})[0]}) {
    ASSERT_TRUE(as_symbol(y.dim(0))) << describe(y.node());
    EXPECT_EQ(as_symbol(y.dim(0))->kind, Symbol::Kind::tokens) << describe(y.node());
  }
}

TEST(OpenDimensions, AreSettledByTheFirstUseWithoutInitializing) {
  auto settled = [](const Dims& dims, const Layer& use) {
    const Variable weight = open_parameter(dims);
    gradients(sum(use(weight)), {weight});
    return type_of(weight);
  };
  const Variable x = floats({"batch", 6});
  const Variable image = floats({"batch", 6, 5});
  EXPECT_EQ(settled({Dim::open(), 2}, [&](const Variable& w) { return matmul(x, w); }), "float32[6, 2]");
  EXPECT_EQ(settled({Dim::open()}, [&](const Variable& w) { return pow(x, w); }), "float32[6]");
  EXPECT_EQ(settled({1, Dim::open()}, [&](const Variable& w) { return concat({w, x}, 0); }), "float32[1, 6]");
  EXPECT_EQ(settled({Dim::open()}, [&](const Variable& w) { return layer_norm(x, w, w); }), "float32[6]");
  EXPECT_EQ(settled({Dim::open()}, [&](const Variable& w) { return batch_norm(image, w, w).y; }), "float32[6]");
  EXPECT_EQ(settled({4, Dim::open(), 3}, [&](const Variable& w) { return conv(image, w, {.groups = 2}); }),
            "float32[4, 3, 3]");
  EXPECT_EQ(settled({Dim::open(), 2, 3}, [&](const Variable& w) { return conv_transpose(image, w); }),
            "float32[6, 2, 3]");
}

TEST(OpenDimensions, StaySettled) {
  const Variable weight = open_parameter({Dim::open(), 2});
  matmul(floats({1, 6}), weight);
  EXPECT_ERROR(matmul(floats({1, 7}), weight), "7 and 6 differ");
}

TEST(Errors, NameTheOperatorTheOperandsAndTheLine) {
  const Variable a = floats({"batch", 3});
  const Variable b = floats({4});
  EXPECT_ERROR(a + b, "add " + here() + ": expected shapes that broadcast, but got [batch, 3] and [4]");
  EXPECT_ERROR(0.5 * integers({}), "multiply " + here());
  EXPECT_ERROR(static_cast<void>(a > b), "greater " + here());
  EXPECT_ERROR(matmul(a, b), "matmul " + here() + ": expected equal inner sizes, but got float32[batch, 3] and");
  EXPECT_ERROR(softmax(a, 2), "softmax " + here() + ": axis 2 does not exist");
  EXPECT_ERROR(concat({a, b}), "concat " + here());
  EXPECT_ERROR(max_pool(a, 2), "max_pool " + here());
  EXPECT_ERROR(a + Variable(), "add " + here());
}

TEST(Errors, NameUnrelatedSequenceAxes) {
  const Variable source = floats({tokens("source"), 3});
  const Variable target = floats({tokens("target"), 3});
  const auto explains = AllOf(HasSubstr("\"source\" and \"target\" are unrelated"), HasSubstr("reconcile"));
  EXPECT_THAT(error_of([&] { source + target; }), explains);
  EXPECT_THAT(error_of([&] { concat({source, target}); }), explains);
  EXPECT_THAT(error_of([&] { cross_entropy(source, integers({target.dim(0)})); }), explains);
}

TEST(Errors, BadArguments) {
  const Variable x = floats({4, 6});
  EXPECT_ERROR(x + integers({6}), "one dtype, but got float32[4, 6] and int32[6]");
  EXPECT_ERROR(exp(integers({6})), "floating-point");
  EXPECT_ERROR(mean(integers({6})), "floating-point");
  EXPECT_ERROR(where(x, x, x), "the condition to be bool");
  EXPECT_ERROR(sum(x, {1, -1}), "distinct axes");
  EXPECT_ERROR(reshape(x, {5, -1}), "element count");
  EXPECT_ERROR(reshape(x, {-1, -1}), "but one -1");
  EXPECT_ERROR(reshape(floats({0, 2}), {-1, 0, 0}), "size of 0");
  EXPECT_ERROR(transpose(x, {0, 0}), "permutation");
  EXPECT_ERROR(broadcast(x, {1, 6}), "broadcasts to");
  EXPECT_ERROR(broadcast(x, {int64_t{1} << 62, 4, 6}), "overflow");
  EXPECT_ERROR(squeeze(x, 0), "size 1");
  EXPECT_ERROR(slice(x, 1, 2, 7), "[2, 7)");
  EXPECT_ERROR(slice(x, 1, 3, 2), "[3, 2)");
  EXPECT_ERROR(chunk(x, 4), "divides");
  EXPECT_ERROR(split(x, {7, -1}), "add up");
  EXPECT_ERROR(gather(x, x), "integer indices");
  EXPECT_ERROR(argmax(floats({2, 0})), "expected elements");
  EXPECT_ERROR(dropout(x, 1), "rate in [0, 1)");
  EXPECT_ERROR(squared_error(floats({4, 1}), floats({4})), "the targets to be float32[4, 1], but got float32[4]");
  EXPECT_ERROR(cross_entropy(x, integers({4, 1})), "the labels to be int32[4]");
  EXPECT_ERROR(layer_norm(x, floats({4}), floats({4})), "the scale to be float32[6]");
  EXPECT_ERROR(with_update(x, x, x), "to be a Parameter");
}

TEST(Errors, BadWindows) {
  const Variable x = floats({1, 4, 5, 5});
  const Variable weight = floats({4, 4, 3, 3});
  EXPECT_ERROR(conv(x, floats({2, 3, 3, 3})), "expected 3 input channels");
  EXPECT_ERROR(conv(x, floats({3, 2, 3, 3}), {.groups = 2}), "groups to divide");
  EXPECT_ERROR(conv(x, weight, {.groups = 0}), "1 or more groups");
  EXPECT_ERROR(conv(x, weight, {.stride = 0}), "strides to be 1 to");
  EXPECT_ERROR(conv(x, weight, {.stride = {1, 1, 1}}), "`stride` to have one entry");
  EXPECT_ERROR(conv(x, weight, {.dilation = 3}), "hold a window of 7");
  EXPECT_ERROR(conv(x, weight, floats({1})), "the bias to be float32[4]");
  EXPECT_ERROR(conv_transpose(x, weight, {.output_padding = 1}), "below the strides");
  EXPECT_ERROR(max_pool(x, 2, {.padding = 2}), "less padding");
}

// A damaged file can give any operator any inputs and attributes.
TEST(Errors, MalformedNodesAreRefused) {
  const Variable x = floats({4, 6});
  for (const Op* op : {&op::reshape,
                       &op::transpose,
                       &op::broadcast,
                       &op::slice,
                       &op::concat,
                       &op::split,
                       &op::reduce,
                       &op::gather,
                       &op::scatter_add,
                       &op::conv,
                       &op::conv_data_gradient,
                       &op::conv_weight_gradient,
                       &op::pool,
                       &op::pool_gradient,
                       &op::cross_entropy,
                       &op::layer_norm,
                       &op::layer_norm_gradient,
                       &op::batch_norm,
                       &op::custom_gradient,
                       &op::with_update,
                       &op::size,
                       &op::iota,
                       &op::random}) {
    for (size_t count = 0; count < 6; ++count) EXPECT_THROW(make_node(*op, Variables(count, x)), Error) << op->name;
  }
  EXPECT_ERROR(apply(op::reduce, {x}, {{"kind", "add"}, {"axes", Integers{1, 0}}}), "ascending");
  EXPECT_ERROR(apply(op::reduce, {x}, {{"kind", "divide"}, {"axes", Integers{0}}}), "divide");
  EXPECT_ERROR(apply(op::concat, {x, x}, {{"axis", int64_t{-1}}}), "axis in [0, 2)");
  EXPECT_ERROR(apply(op::slice, {x}, {{"starts", Dims{0, 1}}, {"steps", Integers{1, -1}}, {"dims", Dims{4, 3}}}),
               "inside axis 1");
}

TEST(Cost, CountsMultiplyAdds) {
  Bindings bindings;
  bindings.set("batch", 10);
  auto total = [&](const Variables& roots) {
    double flops = 0;
    for (const auto& node : sorted_nodes(roots)) flops += flops_of(*node, bindings);
    return flops;
  };
  EXPECT_EQ(total({relu(matmul(floats({"batch", 3}), floats({3, 4})))}), 2 * 10 * 3 * 4 + 40);
  EXPECT_EQ(total({softmax(floats({"batch", 3}))}), 5 * 30);

  const Variable x = floats({"batch", 4, 5});
  const Variable weight = floats({6, 2, 3});
  const Variable y = conv(x, weight, {.groups = 2});
  EXPECT_EQ(total({y}), 2 * (10 * 6 * 3) * (2 * 3));
  EXPECT_EQ(total(gradients({y}, {floats(y.dims())}, {x, weight})), 2 * total({y}));
}

}  // namespace
}  // namespace weft::test
