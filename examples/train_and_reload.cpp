// Defines a classifier, trains it on generated data, saves it, and scores the model that it loads from the file.
//
//     train_and_reload classifier.weft

#include <weft/weft.h>

#include <cstdio>

namespace {

weft::Reader clusters(uint64_t split) {
  const auto [points, labels] = weft::synthetic_samples({.shape = {20}, .classes = 4, .separation = 1, .split = split});
  return weft::array_reader({{"point", points}, {"label", labels}}, {.batch_size = 50});
}

void train(const char* path) {
  const auto points = weft::input("point", {weft::f32, {"batch", 20}});
  const auto labels = weft::input("label", {weft::i64, {"batch"}});
  const auto logits = weft::sequential({weft::dense(32), weft::relu, weft::dense(4)})(points);

  weft::Trainer trainer(mean(cross_entropy(logits, labels)), weft::adam({.rate = 1e-2}));
  weft::Reader reader = clusters(0);
  for (int epoch = 1; epoch <= 5; ++epoch) {
    trainer.reset_scores();
    for (const auto& batch : reader) trainer.step(batch);
    std::printf("epoch %d: loss %.4f\n", epoch, trainer.scores().loss);
  }
  weft::save(weft::Function({points}, {logits}), path);
}

double test_accuracy(const char* path) {
  const auto logits = weft::load(path).output();
  const auto labels = weft::input("label", {weft::i64, {"batch"}});
  weft::Scorer scorer(mean(cross_entropy(logits, labels)),
                      {.scores = {.metrics = {{"accuracy", is_correct(logits, labels)}}}});
  weft::Reader reader = clusters(1);
  return scorer.score(reader).metrics.at("accuracy");
}

}  // namespace

int main(int count, char** arguments) {
  const char* path = count > 1 ? arguments[1] : "classifier.weft";
  try {
    train(path);
    const double accuracy = test_accuracy(path);
    std::printf("the reloaded model is right on %.1f%% of new points\n", 100 * accuracy);
    return accuracy > 0.9 ? 0 : 1;
  } catch (const weft::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
