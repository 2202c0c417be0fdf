// The cases that mxnet/record_mxnet.py keeps from MXNet, other people's files, and files that must be refused.

#include <gtest/gtest.h>

#include <cstdlib>
#include <initializer_list>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/symbol.h"
#include "weft/runtime/executor.h"
#include "weft/serialization/arrays/formats.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/files.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<ZipEntry>& recorded_files() {
  static const auto files = read_zip(MappedFile(WEFT_SOURCE "/tests/serialization/mxnet/cases.zip"));
  return files;
}

std::string recorded(const std::string& name) {
  const auto entry = std::ranges::find(recorded_files(), name, &ZipEntry::name);
  if (entry == recorded_files().end()) fail("there is no recorded file {}", name);
  return std::string(entry->contents.bytes());
}

std::string replaced(std::string whole, std::string_view part, std::string_view by) {
  return whole.replace(whole.find(part), part.size(), by);
}

// recording.py describes the files.
class Recording {
 public:
  explicit Recording(const std::string& name)
      : symbol(folder.write("case-symbol.json", recorded(name + "-symbol.json"))),
        arrays(load_tensors(folder.write("case-0000.params", recorded(name + ".params")))) {}

  // With `is_symbolic`, each size but 1 is a symbol of its own.
  LoadOptions shapes(bool is_symbolic = false) const {
    LoadOptions options;
    options.example_input = [this](const std::vector<std::string>& names, size_t index) { return given(names[index]); };
    for (const auto& [key, array] : arrays) {
      if (!is_symbolic || !key.starts_with("input:") || array.dtype() != f32) continue;
      Dims& dims = options.shapes[key.substr(key.find(':') + 1)];
      for (const int64_t size : array.shape())
        dims.push_back(size == 1 ? 1 : Dim::symbol(text("{}{}", key, dims.size())));
    }
    return options;
  }

  void check_outputs(const Function& model) const {
    const Values results = evaluate(model, values_for(model));
    for (size_t i = 0; i < results.size(); ++i) expect_recorded(results[i].data(), text("output:{}", i));
    EXPECT_FALSE(arrays.contains(text("output:{}", results.size())));
  }

  void check_training(LoadOptions options) const {
    const auto is_gradient = [](const auto& entry) { return entry.first.starts_with("gradient:"); };
    if (std::ranges::none_of(arrays, is_gradient)) return;
    options.with_loss = !arrays.contains("seed:0");
    const Function model = load(symbol, options);
    Variables ys = options.with_loss ? Variables{model.outputs().back()} : model.outputs();
    Variables seeds;
    for (size_t i = 0; i < ys.size(); ++i) {
      seeds.push_back(options.with_loss ? scalar(1) : constant(arrays.at(text("seed:{}", i))));
    }
    Variables xs = model.trainable_parameters();
    for (const Variable& x : model.inputs()) {
      if (arrays.contains("gradient:" + x.name()) && is_floating(given(x.name()).dtype())) xs.push_back(x);
    }
    Variables results = gradients(ys, seeds, xs);
    results.insert(results.end(), ys.begin(), ys.end());
    const Values values = Executor(Program({model.inputs(), results}, {.mode = Mode::training})).run(values_for(model));
    for (size_t i = 0; i < xs.size(); ++i) expect_recorded(values[i].data(), "gradient:" + xs[i].name());
    for (const Variable& state : model.parameters()) {
      if (arrays.contains("next:" + state.name())) expect_recorded(state.value(), "next:" + state.name());
    }
  }

  Values values_for(const Function& model) const {
    Values values;
    for (const Variable& x : model.inputs()) values.emplace_back(given(x.name()).cast(x.dtype()));
    return values;
  }

  TemporaryFolder folder;
  std::filesystem::path symbol;
  NamedTensors arrays;

 private:
  Tensor given(const std::string& name) const {
    return arrays.at(arrays.contains("input:" + name) ? "input:" + name : "label:" + name);
  }

  void expect_recorded(const Tensor& actual, const std::string& key) const {
    const Tensor& expected = arrays.at(key);
    const double precision = expected.dtype() == f16 ? 2e-3 : 2e-5;
    const Tolerance tolerance = {precision, precision * std::max(typical_magnitude(expected), 0.1)};
    EXPECT_TRUE(is_close(actual, expected, tolerance)) << key;
  }
};

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const ZipEntry& file : recorded_files()) {
    if (file.name.ends_with("-symbol.json")) names.push_back(file.name.substr(0, file.name.rfind('-')));
  }
  return names;
}

class MxnetCase : public testing::TestWithParam<std::string> {};

TEST_P(MxnetCase, Agrees) {
  const Recording recording(GetParam());
  recording.check_outputs(load(recording.symbol, recording.shapes()));
  recording.check_training(recording.shapes());

  // These need numbers for sizes.
  if (GetParam() == "version_0_7" || GetParam() == "gather_nd") return;
  SCOPED_TRACE("with symbolic sizes");
  const bool is_model = GetParam().starts_with("model");
  save(load(recording.symbol, is_model ? LoadOptions() : recording.shapes(true)), recording.folder / "case.weft");
  recording.check_outputs(load(recording.folder / "case.weft"));
  if (is_model && !recording.arrays.contains("seed:0")) recording.check_training({});
}

INSTANTIATE_TEST_SUITE_P(Recorded, MxnetCase, testing::ValuesIn(case_names()),
                         [](const auto& info) { return info.param; });

std::vector<std::string> signature(const Function& model) {
  std::vector<std::string> lines;
  for (const Variable& x : model.inputs()) lines.push_back(text("{} {}", x.name(), x.type()));
  for (const Variable& y : model.outputs()) lines.push_back(y.name());
  return lines;
}

TEST(Mxnet, InfersTheMostGeneralInputs) {
  const Recording lenet("model_lenet");
  EXPECT_THAT(signature(load(lenet.symbol)), ElementsAre("data float32[batch, 1, height, width]", "softmax_output"));
  EXPECT_THAT(signature(load(lenet.symbol, {.shapes = {{"data", {"n", 1, 8, 8}}}, .with_loss = true})),
              ElementsAre("data float32[n, 1, 8, 8]", "softmax_label float32[n]", "softmax_output", "loss"));
  EXPECT_EQ(load(lenet.symbol).find("pool").dim(1), 2);
  EXPECT_ERROR(evaluate(load(lenet.symbol), {Tensor::zeros(f32, {1, 1, 12, 12})}), "FullyConnected node \"fc\"");
  EXPECT_THAT(signature(load(Recording("model_RNN_gru_1").symbol)),
              ElementsAre("x float32[time, batch, 3]", "h float32[1, batch, 2]", "rnn_output"));
  EXPECT_EQ(to_string(load(Recording("model_unrolled_lstm").symbol).inputs()[0].type()), "float32[batch, 4]");
  EXPECT_EQ(load(Recording("model_float16").symbol).inputs()[0].dtype(), f16);
}

TEST(Mxnet, ReadsEveryLayoutOfArrays) {
  const TemporaryFolder folder;
  const NamedTensors arrays = load_tensors(folder.write("v2.params", recorded("arrays/v2.params")));
  EXPECT_EQ(arrays.size(), 11);
  for (const auto& [name, array] : arrays) {
    const std::vector<double> values = {0, 1, 0, 0, 0, 0, 2, 0, 3};
    EXPECT_EQ(values_of(array), name.starts_with("empty") ? std::vector<double>(9) : values) << name;
    EXPECT_EQ(array.dtype(), name.ends_with("csr") || name.ends_with("sparse") ? f32 : parse_dtype(name));
  }
  const NamedTensors newer = load_tensors(folder.write("v3.params", recorded("arrays/v3.params")));
  EXPECT_TRUE(is_close(newer.at("scalar"), Tensor::scalar(7.0F)));
  EXPECT_EQ(newer.at("none").shape(), (Shape{0, 3}));
  EXPECT_TRUE(is_close(newer.at("bool"), arrays.at("int8").cast(boolean)));

  // An absent array, a legacy one of int16, and a V1 one of bfloat16 from a GPU; with no names.
  const std::vector<uint32_t> words = {0x112,      0,          0, 0, 3, 0, 0, 1,  2,          1, 0, 8,
                                       0xFFFF0005, 0xF993FAC8, 1, 2, 0, 2, 1, 12, 0x40003F80, 0, 0};
  const NamedTensors older =
      load_tensors(folder.write("old", {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(words[0])}));
  EXPECT_EQ(older.size(), 2);
  EXPECT_TRUE(is_close(older.at("1"), Tensor::from<int16_t>({2}, {5, -1})));
  EXPECT_TRUE(is_close(older.at("2"), Tensor::from<float>({2}, {1, 2}).cast(bf16)));
}

TEST(Mxnet, FindsItsWeights) {
  const Recording lenet("model_lenet");
  NamedTensors weights;
  for (const auto& [name, array] : weights_of(load(lenet.symbol))) weights["arg:" + name] = array;
  weights["arg:bn_gamma"] = lenet.arrays.at("bn_gamma");
  weights["arg:data"] = Tensor::zeros(f32, {1});
  save_tensors(weights, lenet.folder / "zip.npz");
  rename(lenet.folder / "zip.npz", lenet.folder / "case-0007.params");
  EXPECT_THAT(error_of([&] { load(lenet.symbol); }), AllOf(HasSubstr("case-0007.params"), HasSubstr("--params")));
  lenet.check_outputs(load(lenet.symbol, {.params = lenet.folder / "case-0007.params"}));

  remove(lenet.folder / "case-0007.params");
  rename(lenet.folder / "case-0000.params", lenet.folder / "best.params");
  lenet.check_outputs(load(lenet.folder.write("windows.txt", "\xEF\xBB\xBF\r\n" + contents_of(lenet.symbol))));
  remove(lenet.folder / "best.params");
  EXPECT_ERROR(load(lenet.symbol), "it needs the weights [conv_weight, conv_bias, bn_gamma, bn_beta] and 4 more");
}

TEST(Mxnet, FreezesWhatHasNoLearningRate) {
  const Recording lenet("model_lenet");
  const std::string json = replaced(contents_of(lenet.symbol), R"("name": "fc", "attrs": {)",
                                    R"("name": "fc", "attrs": {"weight_lr_mult": "0", "cublas_algo_fwd_prec": "x",)");
  std::vector<std::string> names;
  for (const Variable& weight : load(lenet.folder.write("case.json", json)).trainable_parameters()) {
    names.push_back(weight.name());
  }
  EXPECT_THAT(names, ElementsAre("conv_weight", "conv_bias", "bn_beta", "fc_bias"));
}

TEST(Mxnet, SharesADropoutMaskAlongItsAxes) {
  const Recording dropout("Dropout");
  const std::string json = replaced(contents_of(dropout.symbol), R"("name": "op",)",
                                    R"j("name": "op", "attrs": {"p": "0.75", "mode": "always", "axes": "(0,)"},)j");
  const Tensor y = evaluate(load(dropout.folder.write("case.json", json)), {Tensor::full(f32, {2, 4000}, 1)})[0].data();
  const std::vector<double> first = values_of(y.slice(0, 0, 1));
  EXPECT_EQ(first, values_of(y.slice(0, 1, 2)));
  EXPECT_NEAR(std::ranges::count(first, 4), 1000, 100);
  EXPECT_EQ(std::ranges::count(first, 4) + std::ranges::count(first, 0), 4000);
}

TEST(Mxnet, TellsAnEmptyTupleOfAxesFromNone) {
  const TemporaryFolder folder;
  const Tensor x = Tensor::from<float>({1, 3}, {2, 3, 5});
  const auto result = [&](std::string_view op, std::string_view axis) {
    const std::string json = R"({"nodes": [{"op": "null", "name": "x", "inputs": []},
      {"op": "OP", "name": "y", "attrs": {"axis": "AXIS"}, "inputs": [[0, 0, 0]]}], "heads": [[1, 0, 0]]})";
    const auto symbol = folder.write("case.json", replaced(replaced(json, "OP", op), "AXIS", axis));
    return evaluate(load(symbol, {.shapes = {{"x", {1, 3}}}}), {x})[0].data();
  };
  for (const char* op : {"_np_sum", "_npi_mean", "_np_prod", "_np_max", "_np_min", "_np_squeeze", "squeeze"}) {
    EXPECT_TRUE(is_close(result(op, "()"), x)) << op;
  }
  EXPECT_EQ(result("_np_sum", "None").item(), 10);
  EXPECT_EQ(result("squeeze", "None").shape(), Shape{3});
  // The older reductions take it for all the axes.
  EXPECT_EQ(result("sum", "()").item(), 10);
}

TEST(Mxnet, RefusesEverythingUnsupportedAtOnce) {
  const Recording lenet("model_lenet");
  std::string json = replaced(contents_of(lenet.symbol), R"("op": "Pooling")", R"("op": "_sg_mkldnn_conv")");
  json = replaced(json, R"("op": "relu")", R"("op": "Custom", "attr": {"op_type": "proposal"})");
  save_tensors({{"features.0.weight", Tensor::zeros(f32, {2})}}, lenet.folder / "gluon.npz");
  EXPECT_THAT(error_of([&] { load(lenet.folder.write("other.json", json), {.params = lenet.folder / "gluon.npz"}); }),
              AllOf(HasSubstr("Custom (proposal) at"), HasSubstr("_sg_mkldnn_conv at \"pool\""),
                    HasSubstr("[features.0.weight], match no variable")));
}

TEST(Mxnet, NamesWhatIsInconsistent) {
  const Recording lenet("model_lenet");
  for (const auto& [part, by, cause] : std::initializer_list<std::array<std::string_view, 3>>{
           {R"("fc_bias")", R"("fc_offset")", "lacks the weights [fc_offset]"},
           {R"("fc", "attrs": {"num_hidden": "3")", R"("fc", "attrs": {"num_hidden": "4")", "num_hidden is 4"},
           {R"("fc", "attrs": {"num_hidden": "3")", R"("fc", "attrs": {"num_hidden": "x")", "whole numbers"},
           {R"("pool", "attrs": {)", R"("pool", "attrs": {"pool_type": "median",)", "but got \"median\""},
           {"[[0, 0, 0]", "[[7, 0, 0]", "names node 7"},
           {"[[0, 0, 0]", "[[0, 1, 0]", "output 1 of"},
           {R"("heads")", R"("tails")", "\"heads\" is missing"}}) {
    EXPECT_ERROR(load(lenet.folder.write("case.json", replaced(contents_of(lenet.symbol), part, by))), cause);
  }
  EXPECT_ERROR(load(lenet.symbol, {.shapes = {{"image", {1}}}}), "no input \"image\"");
  EXPECT_ERROR(load(lenet.symbol, {.shapes = {{"data", {1, 3, 8, 8}}}}), "Convolution node \"conv\"");
}

TEST(Mxnet, RefusesEveryCutFile) {
  const TemporaryFolder folder;
  for (const char* name : {"arrays/v2.params", "model_lenet-symbol.json"}) {
    const std::string whole = recorded(name);
    for (size_t size = 1; size < whole.size(); size += 7) {
      EXPECT_ERROR(load(folder.write("cut", whole.substr(0, size))), "cannot read") << size;
    }
  }
}

TEST(Mxnet, ReproducesTheKnownResultsOfRealFiles) {
  const char* shared = std::getenv("WEFT_SHARED");
  const auto root = std::filesystem::path(shared != nullptr ? shared : "") / "data/mxnet";
  if (!exists(root)) GTEST_SKIP() << "WEFT_SHARED has no MXNet files";
  const Function linear = load(root / "sagemaker-linear/model-symbol.json");
  EXPECT_FLOAT_EQ(evaluate(linear, {Tensor::from<float>({1, 2}, {1, 2})})[0].data().item(), 4.9999918937683105);
  const NamedTensors legacy = load_tensors(root / "mxnet-legacy/legacy_ndarray.v0");
  EXPECT_EQ(legacy.size(), 6);
  for (const auto& array : legacy) EXPECT_TRUE(is_close(array.second, counting(f32, {128})));
  EXPECT_EQ(load(root / "go-predictor/go_test-symbol.json").inputs().size(), 1);
  EXPECT_EQ(load(root / "gluoncv/cifar_resnet20_v1-symbol.json").output().dims(), (Dims{"batch", 10}));
  const Function plates = load(root / "lffd-plate/symbol_64_512_16L_3scales_v1_small_deploy.json");
  EXPECT_EQ(plates.inputs()[0].dims(), (Dims{"batch", 3, "height", "width"}));
}

}  // namespace
}  // namespace weft::test
