#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <numeric>
#include <thread>

#include "weft/tensor/storage.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/files.h"
#include "weft/tests/support/tensors.h"
#include "weft/training/shared_step.h"
#include "weft/training/state.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

// The loss is `weight * mean(x)`, so its gradient is the mean of the batch.
struct Line {
  Variable x = input("x", {f64, {"batch"}});
  Variable weight = parameter("weight", Tensor::scalar(1.0));
  Variable loss = mean(weight * x);
};

Batch batch_of(const std::vector<double>& values) { return {{"x", Tensor::from({std::ssize(values)}, values)}}; }

struct Network {
  explicit Network(int64_t width = 8) {
    set_seed(3);
    const Variable logits =
        sequential({dense(width), batch_norm(), relu, dropout(0.25), dense(3)})(input("x", {f32, {"batch", 4}}));
    loss = mean(cross_entropy(logits, input("y", {i64, {"batch"}})));
  }

  static Reader reader() {
    const auto [inputs, labels] = synthetic_samples({.samples = 50, .shape = {4}, .classes = 3, .separation = 2});
    return array_reader({{"x", inputs}, {"y", labels}}, {.batch_size = 16});
  }

  Variable loss;
};

std::vector<double> epoch_losses(Trainer& trainer, Reader& reader) {
  std::vector<double> losses;
  for (const Batch& batch : reader) losses.push_back(trainer.step(batch).item());
  return losses;
}

TEST(Trainer, StepsAtTheCurrentRate) {
  const Line line;
  Trainer trainer(line.loss, sgd({.rate = 0.5}));
  EXPECT_EQ(trainer.step(batch_of({1, 3})).item(), 2);
  EXPECT_EQ(line.weight.value().item(), 0);
  trainer.set_rate(0.25);
  trainer.step(batch_of({4}));
  EXPECT_EQ(line.weight.value().item(), -1);
  EXPECT_EQ(trainer.step_count(), 2);
}

TEST(Trainer, WeighsScoresBySamples) {
  const Line line;
  Trainer trainer(line.loss, sgd({.rate = 0}), {.scores = {.metrics = {{"large", line.x > 2}, {"top", max(line.x)}}}});
  trainer.step(batch_of({100}));
  trainer.reset_scores();
  trainer.step(batch_of({1, 2, 3}));
  trainer.step(batch_of({10}));
  const Scores scores = trainer.scores();
  EXPECT_EQ(scores.samples, 4);
  EXPECT_DOUBLE_EQ(scores.loss, 4);
  EXPECT_DOUBLE_EQ(scores.metrics.at("large"), 0.5);
  EXPECT_DOUBLE_EQ(scores.metrics.at("top"), (3 * 3 + 10) / 4.0);
}

TEST(Trainer, TrainsOnlyTheChosenParametersThroughTheTransform) {
  const Line line;
  const Variable bias = parameter("bias", Tensor::scalar(0.0));
  const Variable seen = parameter("seen", Tensor::scalar(0.0), {.trainable = false});
  const auto clip_and_count = [&](const Variables& /*parameters*/, const Variables& gradients) {
    return Variables{with_update(clip(gradients[0], -2, 2), seen, seen + gradients[0])};
  };
  Trainer trainer(line.loss + bias, sgd({.rate = 1}),
                  {.parameters = Variables{line.weight}, .transform_gradients = clip_and_count});
  trainer.step(batch_of({50}));
  EXPECT_EQ(line.weight.value().item(), -1);
  EXPECT_EQ(bias.value().item(), 0);
  EXPECT_EQ(seen.value().item(), 50);
}

TEST(Trainer, TakesAnOptimizerOfTheUsers) {
  const Line line;
  const auto summing = [](const Variables& parameters, const Variables& gradients, const Variable& rate) {
    const Variable total = optimizer_state(parameters[0], "total");
    return std::vector<Update>{{total, total + gradients[0]}, {parameters[0], rate * total}};
  };
  Trainer trainer(line.loss, {.rate = 10, .updates = summing});
  for (const double x : {1, 2, 4}) trainer.step(batch_of({x}));
  EXPECT_EQ(line.weight.value().item(), 30);
}

TEST(Trainer, AccumulatesUnevenBatchesIntoOneMeanThenClips) {
  const TemporaryFolder folder;
  const Line line;
  const TrainerOptions options = {.transform_gradients = clip_by_value(5), .accumulate = 2};
  Trainer first(line.loss, sgd({.rate = 1}), options);
  first.step(batch_of({1, 2, 3}));
  EXPECT_EQ(line.weight.value().item(), 1);
  first.save_state(folder / "state.weft");
  Trainer second(line.loss, sgd({.rate = 1}), options);
  second.load_state(folder / "state.weft");
  second.step(batch_of({10}));
  EXPECT_EQ(line.weight.value().item(), -3);
  second.step(batch_of({8}));
  second.apply_accumulated();
  second.apply_accumulated();
  EXPECT_EQ(line.weight.value().item(), -8);
}

TEST(Trainer, AveragesEvenlyUntilTheDecayTakesOver) {
  for (const auto& [decay, expected] : {std::pair(1.0, -2.0), std::pair(0.5, -2.75)}) {
    const Line line;
    Trainer trainer(line.loss, sgd({.rate = 1}), {.average_decay = decay});
    const Function averaged = trainer.averaged(Function({}, {line.weight}));
    for (const double x : {1, 1, 4}) trainer.step(batch_of({x}));
    EXPECT_EQ(line.weight.value().item(), -5);
    EXPECT_DOUBLE_EQ(averaged.output().value().item(), expected);
  }
}

TEST(FineTuning, AFrozenNormalizationUsesItsRunningStatistics) {
  const Variable x = input("x", {f64, {"batch"}});
  const Variable unused = input("unused", {f64, {"batch"}});
  const Variable y = named("norm", batch_norm({.epsilon = 0}))(unsqueeze(x, 1));
  const Function base = cut(Function({unused, x}, {squeeze(y, 1) + unused}), {"norm"});
  EXPECT_EQ(base.inputs(), Variables{x});
  const auto first_loss = [&](const std::string& pattern) {
    return Trainer(mean(freeze(base, {pattern}).output()), sgd({.rate = 0})).step(batch_of({1, 3})).item();
  };
  EXPECT_EQ(first_loss("*.running_*"), 2);
  EXPECT_EQ(first_loss("norm.weight"), 0);
}

// A Line whose weight falls by the rate in each of the two steps of an epoch, and which scores as it is told.
struct Descent : Line {
  FitResult run(FitOptions options, const std::vector<double>& scores = {}) {
    Trainer trainer(loss, sgd({.rate = 1}));
    Reader reader = array_reader({{"x", Tensor::full(f64, {2}, 1)}}, {.batch_size = 1});
    if (!scores.empty()) options.evaluate = [&] { return Figures{{"score", scores.at(reader.position().epoch - 1)}}; };
    options.callbacks.on_step = [&](const Trainer& stepped) { rates.push_back(stepped.rate()); };
    return fit({Function({}, {weight}), {}}, trainer, reader, options);
  }

  std::vector<double> rates;
};

TEST(Fit, MultipliesWarmUpScheduleAndPlateau) {
  Descent descent;
  descent.run({.epochs = 4,
               .schedule = [](double epochs) { return 1 + epochs; },
               .warm_up_steps = 2,
               .plateau = Plateau{.factor = 0.5, .patience = 1},
               .watch = {"score"}},
              {1, 1, 0.99999, 0});
  EXPECT_THAT(descent.rates, testing::ElementsAre(0.5, 1.5, 2, 2.5, 3, 3.5, 2, 2.25));
  EXPECT_ERROR(descent.run({.watch = {"skore"}, .keep_best = true}, {1}),
               R"(no figure "skore" to watch; it has [loss, score])");
}

TEST(Fit, StopsEarlyWithTheBestModelAcrossAnInterruption) {
  const TemporaryFolder folder;
  const std::vector<double> scores = {1, 3, 2, 3, 9};
  FitOptions options = {
      .epochs = 5, .watch = {"score", true}, .patience = 2, .keep_best = true, .folder = folder.path()};
  Descent first;
  options.callbacks.should_interrupt = [&] { return first.rates.size() == 5; };
  EXPECT_EQ(first.run(options, scores).model_epoch, 0);
  EXPECT_FALSE(std::filesystem::exists(folder / "model.weft"));
  EXPECT_TRUE(std::filesystem::remove(folder / "best.weft"));

  options.callbacks = {};
  options.resume = true;
  EXPECT_ERROR(Descent().run(options, {1, 3, NAN}), "score is nan after epoch 3");
  Descent second;
  const FitResult result = second.run(options, scores);
  EXPECT_EQ(second.rates.size(), 2U);
  EXPECT_EQ(result.epochs.size(), 4U);
  EXPECT_EQ(result.model_epoch, 2);
  EXPECT_EQ(second.weight.value().item(), -3);
  EXPECT_EQ(load(folder / "model.weft").output().value().item(), -3);
}

TEST(Fit, GivesTheTrainerItsRateBackAfterAnError) {
  const Line line;
  Trainer trainer(line.loss, sgd({.rate = 1}));
  Reader reader = array_reader({{"x", Tensor::full(f64, {2}, 1)}}, {.batch_size = 1});
  const FitOptions options = {.warm_up_steps = 10, .evaluate = []() -> Figures { throw Error("no data to score"); }};
  EXPECT_ERROR(fit({Function({}, {line.weight}), {}}, trainer, reader, options), "no data to score");
  EXPECT_EQ(trainer.rate(), 1);
}

TEST(Fit, RefusesAFigureUnderTheNameOfACounter) {
  for (const std::string name : {"epoch", "steps", "rate", "samples_per_second", "seconds"}) {
    const FitOptions options = {.evaluate = [&] { return Figures{{name, 0.5}}; }};
    EXPECT_ERROR(Descent().run(options), "a figure cannot be named \"" + name);
  }
}

TEST(Metrics, MatchScikitLearnAtAnyBatchSize) {
  const Variable x = input("x", {f32, {"batch", 4}});
  const Variable y = input("y", {i64, {"batch"}});
  const Variable hot = one_hot(y, 4);
  const Tensor logits = Tensor::from<float>(
      {6, 4}, {2, 1, 0, -9, 0, 3, 1, -9, 1, 1, 0.5, -9, 0, 2, 30, -9, 1, -1, 2, -9, -1, -2, 0.1, -9});
  const Tensor labels = Tensor::from<int64_t>({6}, {0, 1, 1, 2, 0, 1});
  Scorer scorer(mean(x), {.scores = {.metrics = {{"top1", top_k_accuracy(x, y, 1)},
                                                 {"top2", top_k_accuracy(x, y, 2)},
                                                 {"f1", f1_score(x, y)},
                                                 {"auc", area_under_roc(x, y)},
                                                 {"each_f1", f1_score(x, hot)},
                                                 {"each_auc", area_under_roc(x, hot)},
                                                 {"rmse", root_mean_squared_error(x, hot)},
                                                 {"mae", mean_absolute_error(x, hot)}}}});
  const std::map<std::string, double> expected = {{"top1", 0.5},       {"top2", 0.8333333},    {"f1", 0.5},
                                                  {"auc", 0.9212963},  {"each_f1", 0.5682540}, {"each_auc", 0.8125},
                                                  {"rmse", 7.5118240}, {"mae", 4.1083333}};
  for (const int64_t batch_size : {1, 4, 6}) {
    Reader reader = array_reader({{"x", logits}, {"y", labels}}, {.batch_size = batch_size});
    for (const auto& [name, value] : scorer.score(reader).metrics) EXPECT_NEAR(value, expected.at(name), 1e-6) << name;
  }
}

TEST(Trainer, AllocatesNothingOnceWarm) {
  Trainer trainer(Network().loss, adam());
  Reader reader = Network::reader();
  epoch_losses(trainer, reader);
  const int64_t allocations = Storage::allocation_count();
  for (const Batch& batch : reader) {
    trainer.set_rate(trainer.rate() / 2);
    trainer.step(batch);
  }
  EXPECT_EQ(Storage::allocation_count(), allocations);
}

TEST(Trainer, GoesOnFromItsSavedStateExactly) {
  const TemporaryFolder folder;
  Trainer first(Network().loss, adam());
  Reader reader = Network::reader();
  epoch_losses(first, reader);
  first.set_rate(0.03);
  first.save_state(folder / "state.weft", {{"note", "mine"}});
  const std::vector<double> expected = epoch_losses(first, reader);

  Trainer second(Network().loss, adam());
  EXPECT_EQ(second.load_state(folder / "state.weft"), (Metadata{{"note", "mine"}}));
  EXPECT_EQ(second.rate(), 0.03);
  reader.seek({.epoch = 1});
  EXPECT_EQ(epoch_losses(second, reader), expected);
  EXPECT_EQ(second.scores().loss, first.scores().loss);

  EXPECT_ERROR(Trainer(Network(9).loss, adam()).load_state(folder / "state.weft"), "float32[4, 9]");
  EXPECT_ERROR(Trainer(Network().loss, sgd()).load_state(folder / "state.weft"), "another model or optimizer");
}

TEST(Trainer, StopsAtALossThatIsNotFiniteAndNamesItsSource) {
  const Line line;
  const Variable masked = exp(line.x + scalar(-HUGE_VAL, f64));
  Trainer trainer(mean(masked + named(log(line.weight * line.x), "logs") * 2), sgd({.rate = 0.25}));
  trainer.step(batch_of({1}));
  EXPECT_ERROR(trainer.step(batch_of({1, NAN})), R"(the loss became NaN at step 2: the input "x" holds NaN)");
  EXPECT_ERROR(trainer.step(batch_of({-1})), "the first node to give NaN is log (trainer_test.cpp:");
  EXPECT_ERROR(trainer.step(batch_of({0})), R"(after the Parameter "weight", on the way to "logs")");
  EXPECT_EQ(line.weight.value().item(), 0.5);
  EXPECT_EQ(trainer.step_count(), 1);
}

TEST(Trainer, SavesNoStateAfterAGradientThatIsNotFinite) {
  const TemporaryFolder folder;
  const Line line;
  Trainer trainer(sqrt(line.loss), sgd());
  EXPECT_EQ(trainer.step(batch_of({0})).item(), 0);
  EXPECT_ERROR(trainer.save_state(folder / "state.weft"), R"("weight" is not finite after step 1)");
  EXPECT_ERROR(trainer.step(batch_of({1})), R"(the Parameter "weight" holds NaN)");
}

TEST(Trainer, NamesWhatIsWrong) {
  const Line line;
  EXPECT_ERROR(Trainer(line.weight * line.x, sgd()), "must be a floating-point scalar");
  EXPECT_ERROR(Trainer(mean(line.x), sgd()), "no Parameter to train");
  EXPECT_ERROR(Trainer(line.loss, sgd()).step({{"z", Tensor()}}), R"(no value for the input "x"; it has [z])");
  EXPECT_ERROR(Trainer(line.loss, sgd()).set_rate(-1), "at least 0");
  const auto drop_all = [](const Variables& /*parameters*/, const Variables& /*gradients*/) { return Variables{}; };
  EXPECT_ERROR(Trainer(line.loss, sgd(), {.transform_gradients = drop_all}), "one gradient for each");
  EXPECT_ERROR(adam({.beta2 = 1}), "beta2 must be in [0, 1)");
}

TEST(Trainer, BlamesTheCallThatGotABadLabel) {
  Trainer trainer(Network().loss, sgd());
  EXPECT_ERROR(trainer.step({{"x", counting(f32, {2, 4})}, {"y", Tensor::full(i64, {2}, 3)}}),
               "cross_entropy (trainer_test.cpp:");
  EXPECT_EQ(trainer.scores().samples, 0);
}

TEST(Scorer, DoesNotDependOnTheBatchSize) {
  const Line line;
  Scorer scorer(line.loss);
  for (const int64_t batch_size : {1, 4, 10}) {
    Reader reader = array_reader({{"x", counting(f64, {10})}}, {.batch_size = batch_size});
    reader.next();
    const Scores scores = scorer.score(reader);
    EXPECT_EQ(scores.samples, 10);
    EXPECT_DOUBLE_EQ(scores.loss, 4.5);
  }
}

TEST(Scorer, SeesLaterTrainingAndChangesNothing) {
  const Network network;
  Trainer trainer(network.loss, adam({.rate = 0.05}));
  Scorer scorer(network.loss);
  Reader reader = Network::reader();
  const double before = scorer.score(reader).loss;
  for (int epoch = 0; epoch < 10; ++epoch) epoch_losses(trainer, reader);
  const double after = scorer.score(reader).loss;
  EXPECT_LT(after, before / 2);
  EXPECT_NEAR(Scorer(network.loss).score(reader).loss, after, 1e-6);
}

TEST(Trainer, RefusesAShareWithoutATeam) {
  const Line line;
  Reader reader = array_reader({{"x", counting(f64, {4})}}, {.share = {0, 2}});
  EXPECT_ERROR(Trainer(line.loss, sgd()).step(*reader.next()), "the Trainer has no Team");
}

class InTeam : public testing::Test {
 protected:
  void SetUp() override {
    if (team().size() == 1) GTEST_SKIP() << "the test `team` runs this under mpirun";
  }

  static const Team& team() {
    static const Team shared;
    return shared;
  }

  static bool is_the_same_everywhere(const Tensor& numbers) {
    const std::string bytes(reinterpret_cast<const char*>(numbers.bytes()), numbers.byte_size());
    return !team().any(team().broadcast(bytes) != bytes);
  }
};

// Each matrix fills a bucket.
struct WideTagger {
  WideTagger() {
    set_seed(5);
    const Layer layers = sequential({embedding(300, 256), dense(256), relu, dense(256), relu, dense(3)});
    const Variable logits = layers(input("word", sequence_of(i64)));
    loss = mean(cross_entropy(logits, input("tag", sequence_of(i64))));
    weights = leaves_of({loss}, Variable::Kind::parameter);
  }

  static Batch batch(const std::vector<int64_t>& lengths) {
    const int64_t tokens = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
    return {{"word", Value::from_tokens(random_tensor(i64, {tokens}, 0, 300, tokens), lengths)},
            {"tag", Value::from_tokens(random_tensor(i64, {tokens}, 0, 3, 1), lengths)}};
  }

  Variable loss;
  Variables weights;
};

TEST_F(InTeam, MatchesOneProcessOnUnevenAndEmptyShares) {
  for (const auto& [accumulate, lazy] : {std::pair(1, false), std::pair(1, true), std::pair(2, true)}) {
    const WideTagger alone;
    const WideTagger shared;
    const Optimizer optimizer = sgd({.rate = 0.5, .momentum = 0.9, .lazy = lazy});
    TrainerOptions options = {
        .executor = {.threads = 1}, .transform_gradients = clip_by_norm(0.5), .accumulate = accumulate};
    Trainer one(alone.loss, optimizer, options);
    options.team = &team();
    Trainer all(shared.loss, optimizer, options);
    for (const auto& lengths : std::vector<std::vector<int64_t>>{{1, 9, 2, 30}, {4}, {7, 1}, {3, 3, 20, 1, 2}}) {
      one.step(WideTagger::batch(lengths));
      all.step(WideTagger::batch(lengths));
    }
    EXPECT_EQ(all.scores().samples, one.scores().samples);
    EXPECT_NEAR(all.scores().loss, one.scores().loss, 1e-5);
    for (size_t i = 0; i < alone.weights.size(); ++i) {
      EXPECT_TRUE(is_close(shared.weights[i].value(), alone.weights[i].value(), {.absolute = 1e-5}));
      EXPECT_TRUE(is_the_same_everywhere(shared.weights[i].value()));
    }
  }
}

TEST_F(InTeam, WeighsStatisticsByShares) {
  const Line line;
  const Variable last_mean = parameter("last_mean", Tensor::scalar(0.0), {.trainable = false});
  Trainer trainer(with_update(line.loss, last_mean, mean(line.x)), sgd(), {.team = &team()});
  trainer.step(batch_of({1, 2, 4, 9}));
  EXPECT_DOUBLE_EQ(last_mean.value().item(), 4);
  trainer.step(batch_of({7}));
  EXPECT_DOUBLE_EQ(last_mean.value().item(), 7);
}

TEST_F(InTeam, AStepThatFailsInOneProcessFailsInAllAndChangesNothing) {
  const Line line;
  Trainer trainer(line.loss, sgd({.rate = 1}), {.team = &team()});
  EXPECT_ERROR(trainer.step(batch_of({1, 2, NAN})),
               "at step 1: the input \"x\" holds NaN (in the process of rank " + std::to_string(team().size() - 1));
  EXPECT_EQ(trainer.step_count(), 0);
  trainer.step(batch_of({1, 2, 6}));
  EXPECT_DOUBLE_EQ(line.weight.value().item(), -2);
  EXPECT_EQ(trainer.scores().samples, 3);
}

struct FailingExchange final : Exchange {
  void start(const Tensor& /*numbers*/) override {}
  void finish(std::span<const Tensor> /*last*/) override { throw BrokenExchange("a link is down"); }
};

TEST_F(InTeam, AProcessWhoseExchangeBreaksDoesNotWaitForTheOthers) {
  const Line line;
  const TrainerOptions options = {.team = &team()};
  const StepGraphs graphs(line.loss, Tally(line.loss, {}), sgd(), scalar_state("rate"), options, true);
  SharedStep step(graphs, options, std::make_unique<FailingExchange>());
  // Errors that the processes have compared end with a rank.
  EXPECT_EQ(error_of([&] { step.sum_shares(batch_of({1, 2, 3}), [](const Batch& /*share*/) {}); }), "a link is down");
}

// Holds the computing thread, outside MPI, until each sum that it starts has arrived. All processes must add the same.
struct PatientExchange final : Exchange {
  explicit PatientExchange(const Team& team) : real(make_exchange(team, Device::cpu())), processes(team.size()) {}

  void start(const Tensor& numbers) override {
    const std::vector<float> own = numbers.to_vector<float>();
    real->start(numbers);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    for (size_t i = 0; i < own.size(); ++i) {
      const std::atomic_ref sum(numbers.data<float>()[i]);
      while (std::abs(sum - own[i] * static_cast<float>(processes)) > 1e-3 * std::abs(own[i])) {
        if (std::chrono::steady_clock::now() > deadline) return;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
    on_arrival();
  }
  void finish(std::span<const Tensor> last) override { real->finish(last); }

  std::unique_ptr<Exchange> real;
  int processes;
  std::function<void()> on_arrival;
};

TEST_F(InTeam, SumsArriveWhileTheBackwardPassGoesOn) {
  const WideTagger model;
  const TrainerOptions options = {.executor = {.threads = 1}, .team = &team()};
  const StepGraphs graphs(model.loss, Tally(model.loss, {}), sgd(), scalar_state("rate"), options, true);
  SharedStep step(graphs, options, std::make_unique<PatientExchange>(team()));
  BatchProgram program(step.graph(), Mode::training, Device::cpu(), options.executor);
  program.executor().set_profiling(true);
  const auto products_so_far = [&] {
    return std::ranges::count_if(program.executor().profile(),
                                 [](const KernelProfile& kernel) { return kernel.flops >= 10 * 256 * 256; });
  };
  std::vector<int64_t> products_before_arrivals;
  static_cast<PatientExchange&>(step.exchange()).on_arrival = [&] {
    products_before_arrivals.push_back(products_so_far());
  };
  Batch batch = WideTagger::batch({20});
  batch.emplace(share_key, Tensor::scalar(1.0 / team().size()));
  step.sum_shares(batch, [&](const Batch& share) { program.run(share); });
  // Each wide layer has one product forward and two backward.
  EXPECT_THAT(products_before_arrivals, testing::ElementsAre(testing::AnyOf(3, 4), testing::AnyOf(5, 6)));
  EXPECT_EQ(products_so_far(), 6);
}

}  // namespace
}  // namespace weft::test
