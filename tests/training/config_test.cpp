#include "weft/training/config/config.h"

#include <gmock/gmock.h>

#include <cmath>

#include "weft/graph/layers/standard.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/losses.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/views.h"
#include "weft/models/registry.h"
#include "weft/runtime/executor.h"
#include "weft/serialization/arrays/npy.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/files.h"
#include "weft/tests/support/tensors.h"
#include "weft/training/config/labels_file.h"
#include "weft/training/config/targets.h"
#include "weft/training/runs/experiment.h"
#include "weft/training/runs/model_size.h"
#include "weft/training/runs/training_run.h"

namespace weft::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using Overrides = std::vector<std::string>;

const std::string synthetic = "data.train.synthetic = { samples = 4, shape = [2, 6, 6], classes = 3 }\n";

class Configs : public testing::Test {
 protected:
  Config read(const std::string& toml, const Overrides& overrides = {}) const {
    return read_config(folder.write("my.toml", toml), overrides);
  }
  Function model(const std::string& toml, const Overrides& overrides = {}) const {
    return Experiment(read(synthetic + toml, overrides), ready_models()).model;
  }
  Dataset arrays(const Tensor& inputs, const Tensor& labels, const Overrides& overrides = {}) const {
    save_npy(inputs, folder / "x.npy");
    save_npy(labels, folder / "y.npy");
    return open_dataset(read("data = { train = 'x.npy', shuffle = false }", overrides), Split::train);
  }

  TemporaryFolder folder;
};

std::vector<double> first_inputs(Dataset data) { return values_of(data.reader.next().value().at("input").data()); }

TEST_F(Configs, MistakesAreReportedWithTheirLine) {
  EXPECT_ERROR(read("seed = 1\n[train]\nepoch = 2"),
               R"(my.toml:3: train.epoch: unknown key; the nearest valid one is "epochs")");
  EXPECT_ERROR(read("[optimizer]\nlearning_rate = 1"), R"(the nearest valid one is "rate")");
  EXPECT_ERROR(read("optimizer.name = 'SGD'"), R"(unknown name "SGD"; the nearest valid one is "sgd")");
  EXPECT_ERROR(read("\ntrain.epochs = '3'"), R"(my.toml:2: train.epochs: expected an integer, but got the string "3")");
  EXPECT_ERROR(read("train.epochs = 0"), "expected at least 1, but got 0");
  EXPECT_ERROR(read("train = 3"), "train: expected a table");
  EXPECT_ERROR(read("[optimizer]\nrate = -1"), "my.toml:1: optimizer: rate must be in [0, inf)");
  EXPECT_ERROR(read("optimizer.rate = nan"), "expected a finite number");
  EXPECT_ERROR(read("\n\nseed = = 1"), "my.toml:3: this is not valid TOML");
  EXPECT_ERROR(read("", {"trian.epochs=1"}),
               R"(--set trian.epochs=1: trian: unknown key; the nearest valid one is "train")");
}

TEST_F(Configs, RecomputingTrainsAlikeInLessMemory) {
  const auto step = [&](const std::string& flag) {
    Experiment run(read(synthetic + "model = { name = 'resnet', channels = [2], blocks = 8 }\noptimizer.name = 'sgd'",
                        {"train.recompute=" + flag, "data.train.synthetic.samples=32", "data.dtype=float64"}),
                   ready_models());
    run.trainer.step(run.train.reader.next().value());
    std::vector<double> weights;
    for (const Variable& parameter : run.model.parameters()) weights.push_back(values_of(parameter.value())[0]);
    return std::pair(weights, run.trainer.executor().arena_bytes());
  };
  const auto [weights, bytes] = step("false");
  const auto [recomputed_weights, recomputed_bytes] = step("true");
  EXPECT_THAT(recomputed_weights, testing::Pointwise(testing::DoubleNear(1e-12), weights));
  EXPECT_LT(recomputed_bytes, bytes);
}

TEST_F(Configs, HaveLimits) {
  std::string deep = "a";
  while (deep.size() < 60'000) deep += ".a";
  EXPECT_ERROR(read(deep + " = 1"), "nested more than 64 deep");
  EXPECT_ERROR(read(deep + deep), "65536 at most");
}

TEST_F(Configs, ReadAlikeAsWindowsSavesThem) {
  EXPECT_EQ(read("\xEF\xBB\xBFseed = 7\r\n\r\n[train]\r\nepochs = 2\r\n").fit.epochs, 2);
}

TEST_F(Configs, PathsAreRelativeToWhereTheyWereWritten) {
  EXPECT_EQ(read("").output, folder / "runs/my");
  EXPECT_EQ(read("output = 'out'").output, folder / "out");
  for (const std::string path : {"out", "a b/c=d.e", "2024", "2024-01-02", "1e3", "true", "[old]/run"}) {
    EXPECT_EQ(read("output = 'out'", {"output=" + path}).output, path);
  }
}

TEST_F(Configs, OverridesAreTomlValuesAndTheLastWins) {
  const Config config = read("seed = 1", {"seed=2", "seed=3", "optimizer.rate=1e-2", "execution.allow_tf32=true"});
  EXPECT_EQ(config.seed, 3U);
  EXPECT_EQ(config.optimizer.rate, 0.01);
  EXPECT_TRUE(config.executor.allow_tf32);
  EXPECT_FALSE(config.executor.deterministic);
  EXPECT_ERROR(read("seed = 1", {"seed.x=1"}), R"("seed" is not a table)");
  EXPECT_ERROR(read("", {"optimizer={name=sgd}"}), "not a valid TOML list or table");
}

TEST_F(Configs, SchedulesScaleTheRate) {
  const Schedule step = read("schedule = { name = 'step', after_epochs = [1, 3], factor = 0.5 }").fit.schedule;
  EXPECT_THAT((std::vector{step(0.99), step(1), step(2.5), step(3)}), ElementsAre(1, 0.5, 0.5, 0.25));
  const Schedule cosine = read("train.epochs = 4\nschedule = { name = 'cosine', factor = 0.5 }").fit.schedule;
  EXPECT_THAT((std::vector{cosine(0), cosine(2), cosine(4), cosine(9)}),
              ElementsAre(1, testing::DoubleEq(0.75), 0.5, 0.5));
  const Schedule cycle = read("schedule = { name = 'one_cycle', epochs = 10 }").fit.schedule;
  EXPECT_THAT((std::vector{cycle(0), cycle(1.5), cycle(3), cycle(6.5), cycle(10)}),
              testing::Pointwise(testing::DoubleNear(1e-12), std::vector{0.04, 0.52, 1.0, 0.500002, 4e-6}));
  EXPECT_ERROR(read("schedule = { name = 'plateau', factor = 2 }"), "schedule: the factor of a plateau");
}

TEST_F(Configs, ALayerListBuildsAnyNetwork) {
  const std::string toml = R"(model.layers = [
    { type = "conv", channels = 4, window = [3, 1], bias = false },
    { type = "residual", body = [{ type = "residual", body = ["batch_norm", "relu"] }] },
    { type = "residual", body = [{ type = "max_pool", window = 2 }], shortcut = [{ type = "average_pool", window = 2 }] },
    "flatten",
    { type = "dense", width = "classes", name = "head" },
  ])";
  const Function network = model(toml);
  EXPECT_EQ(network.output().type(), (Type{f32, {"batch", 3}}));
  EXPECT_EQ(trainable_count(network), 4 * 2 * 3 + 2 * 4 + (4 * 2 * 3 + 1) * 3);
  EXPECT_EQ(model(toml, {"model.layers.4.width=7"}).output().dim(1), 7);
  EXPECT_ERROR(model(toml, {"model.layers.5.width=7"}), "has 5 items");
}

TEST_F(Configs, MistakesInAModelAreReportedWithTheirLine) {
  EXPECT_ERROR(model("model.name = 'cnm'"),
               R"(my.toml:2: model.name: unknown name "cnm"; the nearest valid one is "cnn")");
  EXPECT_ERROR(model("model = { name = 'mlp', hiden = [3] }"), R"(the nearest valid one is "hidden")");
  EXPECT_ERROR(model("model.nmae = 'mlp'"), R"(the nearest valid one is "name")");
  EXPECT_ERROR(model("model = { name = 'mlp', file = 'm.weft' }"), "expected either the key");
  EXPECT_ERROR(model("model.layers = [\n'flatten',\n'dense']"), "my.toml:4: model.layers.1.width: this key is missing");
  EXPECT_ERROR(model("model.layers = [\n'relu',\n{ type = 'conv', channels = 1, window = 9 }]"),
               "my.toml:4: model.layers.1: ");
  EXPECT_ERROR(model("model.layers = ['batch_norm']"), "the model gives float32[batch, 2, 6, 6]");
  EXPECT_ERROR(model("model = { name = 'mlp', classes = 2 }"), "it has the label 2, but the model has only 2 classes");
}

TEST_F(Configs, AModelCanComeFromAFile) {
  const Function saved = model("model = { name = 'mlp', hidden = [5] }");
  save(saved, folder / "start.weft");
  const Function loaded = model("seed = 9\nmodel.file = 'start.weft'");
  EXPECT_EQ(values_of(loaded.parameters().at(0).value()), values_of(saved.parameters().at(0).value()));
  EXPECT_ERROR(model("model.file = 'start.weft'", {"data.shape=[72]"}), "but the data is float32[batch, 72]");
  EXPECT_ERROR(model("model.file = 'strat.weft'"), R"(the nearest name in its folder is "start.weft")");
}

TEST_F(Configs, AFineTunedModelKeepsTheNamesOfTheEndsThatItKeeps) {
  const Variable x = input("pixels", {f32, {"n", 2, 6, 6}});
  save(Function({x}, {named(dense(3)(flatten(x)), "scores")}), folder / "start.onnx");
  const auto names_with = [&](const std::string& key) {
    const Config config = read(synthetic + "train.epochs = 1\nmodel.file = 'start.onnx'\n" + key);
    const Function trained = load(train_config(config, ready_models()).model);
    return trained.inputs().at(0).name() + " " + trained.output().name();
  };
  EXPECT_EQ(names_with(""), "pixels scores");
  EXPECT_EQ(names_with("model.layers = [{ type = 'dense', width = 3 }]"), "pixels output");
  EXPECT_EQ(names_with("model.before = ['relu']"), "input scores");
}

TEST_F(Configs, ASavedModelIsCutGivenAHeadAndFrozen) {
  const Function saved = model(R"(model.layers = [{ type = "conv", channels = 4, window = 3 }, "batch_norm",
    { type = "global_average_pool", name = "features" }, { type = "dense", width = 7 }])");
  save(saved, folder / "start.weft");
  const std::string toml = R"([model]
    file = "start.weft"
    before = [{ type = "resize", size = [6, 6] }, { type = "standardize", mean = [0, 1], deviation = 2 }]
    cut = "2.features"
    layers = [{ type = "dense", width = "classes" }]
    freeze = "1.*")";
  Experiment experiment(read(synthetic + toml, {"data.train.synthetic.shape=[1, 3, 3]"}), ready_models());
  EXPECT_EQ(experiment.parameters, (2 * 9 + 1) * 4 + (4 + 1) * 3);
  experiment.trainer.step(experiment.train.reader.next().value());
  const auto is_unchanged = [&](std::string_view name) {
    return values_of(experiment.model.find(name).value()) == values_of(saved.find(name).value());
  };
  EXPECT_FALSE(is_unchanged("0.weight"));
  EXPECT_TRUE(is_unchanged("1.weight") && is_unchanged("1.running_mean"));
  EXPECT_TRUE(experiment.model.find("1.weight").is_trainable());
  EXPECT_EQ(experiment.model.find("head.0.weight").dims(), (Dims{4, 3}));

  EXPECT_EQ(model(toml, {"model.cut=3.weight"}).find("head.0.weight").dims(), (Dims{4, 3}));
  EXPECT_ERROR(model(toml, {"model.cut=0.weight"}), "before the weight of a dense layer");
  EXPECT_ERROR(model(toml, {"model.cut=feature"}), R"(model.cut: the model has no value named "feature"; the nearest)");
  EXPECT_ERROR(model(toml, {"model.freeze=2.*"}), R"(model.freeze: no Parameter matches "2.*")");
  EXPECT_ERROR(model(toml, {"model.freeze=*"}), "leaves no Parameter to train");
  EXPECT_ERROR(model(toml, {"optimizer.groups=[{match='haed*'}]"}), "optimizer.groups: no Parameter matches");
}

TEST_F(Configs, AFileThatEndsInItsLossOrASoftmaxTrainsOnItsLogits) {
  const Variable x = input("x", {f32, {"n", 3}});
  const Variable y = input("y", {f32, {"n", 3}});
  const Variable logits = x * parameter("scale", Tensor::scalar(1.0F));
  save(Function({x, y}, {cross_entropy(logits, y), softmax(logits)}), folder / "start.weft");
  arrays(Tensor::from<float>({1, 3}, {0, 0, 9}), counting(i64, {1}));
  Experiment experiment(read("data.train = 'x.npy'\nmodel.file = 'start.weft'"), ready_models());
  EXPECT_NEAR(experiment.trainer.step(experiment.train.reader.next().value()).item(), std::log(2 + std::exp(9)), 1e-5);
}

TEST_F(Configs, AFinalSoftmaxIsFoundBehindTransposesAndCasts) {
  const Variable x = input("x", {f32, {"n", 3}});
  const Variable logits = x * parameter("scale", Tensor::scalar(1.0F));
  arrays(Tensor::from<float>({1, 3}, {0, 0, 9}), counting(i64, {1}));
  for (const Variable& ending : {softmax(reshape(logits, {"n", 3, 1, 1}), 1), transpose(softmax(transpose(logits), 0)),
                                 cast(softmax(cast(logits, f64)), f32)}) {
    save(Function({x}, {ending}), folder / "start.weft");
    Experiment experiment(read("data.train = 'x.npy'\nmodel.file = 'start.weft'"), ready_models());
    EXPECT_NEAR(experiment.trainer.step(experiment.train.reader.next().value()).item(), std::log(2 + std::exp(9)),
                1e-5);
  }
}

TEST(Logits, ComeInTheOrderOfTheOutputAndOnlyFromASoftmaxOverItsLastAxis) {
  const Variable logits = constant(Tensor::from<float>({2, 2}, {0, 1, 2, 3}));
  EXPECT_THAT(values_of(evaluate(before_softmax(transpose(softmax(logits, 0))))), ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(values_of(evaluate(before_sigmoid(cast(transpose(sigmoid(logits)), f64)))), ElementsAre(0, 2, 1, 3));
  for (const Variable& other :
       {softmax(logits, 0), transpose(softmax(logits)), cast(cast(softmax(logits), i64), f32)}) {
    EXPECT_TRUE(before_softmax(other) == other);
  }
}

TEST_F(Configs, ClassWeightsAndSmoothingShapeTheTrainingLoss) {
  arrays(Tensor::from<float>({3, 2}, {0, 1, 0, 1, 0, 1}), Tensor::from<int64_t>({3}, {0, 1, 1}));
  const Variable x = input("x", {f32, {"batch", 2}});
  save(Function({x}, {x * parameter("scale", Tensor::scalar(1.0F))}), folder / "start.weft");
  const auto loss_with = [&](const std::string& key) {
    Experiment experiment(read("data.train = 'x.npy'\nmodel.file = 'start.weft'", {key}), ready_models());
    return experiment.trainer.step(experiment.train.reader.next().value()).item();
  };
  const double right = std::log1p(std::exp(-1));
  const double wrong = right + 1;
  EXPECT_NEAR(loss_with("train.class_weights=[6, 0]"), 2 * wrong, 1e-6);
  EXPECT_NEAR(loss_with("train.class_weights=balanced"), (wrong + right) / 2, 1e-6);
  EXPECT_NEAR(loss_with("train.label_smoothing=0.3"), 0.7 * (wrong + 2 * right) / 3 + 0.3 * (wrong + right) / 2, 1e-6);
  EXPECT_NEAR(loss_with("targets.label={weight=3, class_weights=[6, 0]}"), 6 * wrong, 1e-5);
  EXPECT_EQ(read("train.metrics = 'f1'\ntargets.label.weight = 2").key_of("label", "metrics").string(), "f1");
  EXPECT_ERROR(loss_with("train.class_weights=[1]"), "expected 2 weights, but got 1");
  EXPECT_ERROR(loss_with("train.metrics=rmse"), R"(train.metrics: unknown name "rmse")");
}

TEST_F(Configs, AValidationSplitIsHeldOutOfArraysAndOfText) {
  arrays(counting(f32, {20}), counting(i64, {20}));
  std::string lines;
  for (int i = 0; i < 20; ++i) lines += "|input " + std::to_string(i) + " |label 0\n";
  folder.write("x.ctf", lines);
  for (const std::string file : {"'x.npy'", "'x.ctf'\ndata.window_bytes = 3000"}) {
    const auto inputs_of = [&](Split split, const Overrides& overrides = {}) {
      return first_inputs(open_dataset(read("data.validation = 0.25\ndata.train = " + file, overrides), split));
    };
    std::vector<double> all = inputs_of(Split::train);
    const std::vector<double> few = inputs_of(Split::train, {"data.limit.train=4"});
    EXPECT_THAT(few, testing::AllOf(testing::SizeIs(4), testing::IsSubsetOf(all)));
    EXPECT_EQ(all.size(), 15U);
    std::ranges::copy(inputs_of(Split::validation), std::back_inserter(all));
    EXPECT_THAT(all, testing::UnorderedElementsAreArray(values_of(counting(f32, {20}))));
    EXPECT_ERROR(inputs_of(Split::train, {"data.validation=20"}), "a share between 0 and 1");
  }
}

TEST_F(Configs, SeveralInputsFeedSeveralHeads) {
  arrays(counting(i64, {4, 2}), counting(i64, {4}));
  save_npy(counting(f32, {4, 3}), folder / "z.npy");
  Experiment experiment(read(R"(
    data.train = { inputs = { words = "x.npy", sizes = "z.npy" }, labels = { kind = "y.npy", place = "z.npy" } }
    data.dtype.words = "int64"
    targets.place = { loss = "huber", weight = 0.5, metrics = "rmse" }
    [model]
    before.words = [{ type = "embedding", count = 8, width = 5 }]
    layers = [{ type = "dense", width = 6 }]
    outputs = { kind = [{ type = "dense", width = "classes" }], place = [{ type = "dense", width = "classes" }] })"),
                        ready_models());
  EXPECT_EQ(experiment.parameters, 8 * 5 + (3 + 2 * 5 + 1) * 6 + 7 * 4 + 7 * 3);
  experiment.trainer.step(experiment.train.reader.next().value());
  const Scores scores = experiment.trainer.scores();
  EXPECT_NEAR(scores.loss, scores.metrics.at("kind_loss") + scores.metrics.at("place_loss") / 2, 1e-5);
  EXPECT_TRUE(scores.metrics.contains("kind_accuracy") && scores.metrics.contains("place_rmse"));
  EXPECT_EQ(experiment.model.outputs().at(1).name(), "place");
}

TEST_F(Configs, DataGivesItsOwnShapeAndClasses) {
  const Tensor labels = Tensor::from<float>({2, 1}, {6, 0});
  const Dataset data = arrays(counting(f64, {2, 5, 3}), labels);
  EXPECT_EQ(data.inputs.at(0).type(), (Type{f32, {"batch", 5, 3}}));
  EXPECT_EQ(data.targets[0].labels.type(), (Type{i64, {"batch"}}));
  EXPECT_EQ(data.targets[0].classes, 7);
  EXPECT_EQ(arrays(counting(f32, {2}), labels, {"train.loss=squared_error"}).targets[0].labels.type(),
            (Type{f32, {"batch", 1}}));
}

TEST_F(Configs, OnlyBytesAreScaledUnasked) {
  const Tensor label = counting(u8, {1});
  EXPECT_THAT(first_inputs(arrays(Tensor::full(u8, {1}, 255), label)), ElementsAre(1));
  EXPECT_THAT(first_inputs(arrays(Tensor::full(f32, {1}, 255), label)), ElementsAre(255));
  EXPECT_THAT(first_inputs(arrays(Tensor::full(u8, {1}, 255), label, {"data.divide_by=5"})), ElementsAre(51));
  EXPECT_THAT(first_inputs(arrays(counting(f32, {1, 6}), label, {"data.shape=[1,3,2]", "data.channels_last=true"})),
              ElementsAre(0, 2, 4, 1, 3, 5));
}

TEST_F(Configs, IdxImagesGetAChannel) {
  folder.write("a-images-idx3-ubyte", "\0\0\x08\3\0\0\0\1\0\0\0\1\0\0\0\2\0\xFF"s);
  folder.write("a-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\1\4"s);
  const Dataset data = open_dataset(read("data.test = 'a-images-idx3-ubyte'"), Split::test);
  EXPECT_EQ(data.inputs.at(0).dims(), (Dims{"batch", 1, 1, 2}));
  EXPECT_EQ(data.targets[0].classes, 5);
}

TEST_F(Configs, WrongDataIsNamed) {
  const Tensor inputs = counting(f32, {2, 3});
  EXPECT_ERROR(arrays(inputs, counting(i64, {3})), "y.npy has 3 labels");
  EXPECT_ERROR(arrays(inputs, Tensor::from<int8_t>({2}, {0, -1})), "the label at index 1 is -1");
  EXPECT_ERROR(arrays(inputs, Tensor::from<float>({2}, {0.5, 1})), "the label at index 0 is 0.5");
  EXPECT_ERROR(arrays(inputs, counting(i64, {2, 4})), "one class number a sample");
  EXPECT_ERROR(arrays(counting(f32, {0, 3}), counting(i64, {0})), "holds no samples");
  EXPECT_ERROR(open_dataset(read("\ndata.train = 'my.toml'"), Split::train), "is in no known format");
  EXPECT_ERROR(open_dataset(read("\ndata.train = 'z.npy'"), Split::train), "my.toml:2: data.train: there is no file");
}

TEST_F(Configs, LabelsCanBeNamed) {
  save_npy(counting(f32, {2, 3}), folder / "photos.npy");
  save_npy(counting(i64, {2}), folder / "answers.npy");
  EXPECT_ERROR(open_dataset(read("data.train = 'photos.npy'"), Split::train), "with the key data.train.labels");
  EXPECT_EQ(open_dataset(read("data.train = { path = 'photos.npy', labels = 'answers.npy' }"), Split::train)
                .targets[0]
                .classes,
            2);
  const std::string named = "data.train.labels=" + (folder / "answers.npy").string();
  EXPECT_EQ(open_dataset(read("data.train = 'photos.npy'", {named}), Split::train).targets[0].classes, 2);
}

TEST(LabelsFiles, AreFoundByName) {
  const TemporaryFolder folder;
  for (const char* name : {"train-labels-idx1-ubyte", "train-labels-idx1-ubyte.gz", "t10k-labels.idx1-ubyte",
                           "Y_Test.npy", "._y_test.npy", "labels.npy", "both_y.npy", "both_labels.npy"}) {
    folder.write(name, "");
  }
  const auto found = [&](const char* inputs) { return labels_files_beside(folder / inputs); };
  EXPECT_THAT(found("train-images-idx3-ubyte.gz"), ElementsAre(folder / "train-labels-idx1-ubyte.gz"));
  EXPECT_THAT(found("t10k-images.idx3-ubyte"), ElementsAre(folder / "t10k-labels.idx1-ubyte"));
  EXPECT_THAT(found("X_test.npy"), ElementsAre(folder / "Y_Test.npy"));
  EXPECT_THAT(found("images.npy"), ElementsAre(folder / "labels.npy"));
  EXPECT_EQ(found("both.npy").size(), 2U);
  EXPECT_THAT(found("dev_x.npy"), testing::IsEmpty());
}

}  // namespace
}  // namespace weft::test
