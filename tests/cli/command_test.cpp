// Runs the built command as a user does.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "weft/tests/support/files.h"
#include "weft/tests/support/tensors.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

// An epoch has 7 steps, the last of them short.
constexpr std::string_view small_config = R"(
output = "out"
model = { name = "cnn", channels = [4], hidden = [16], dropout = 0.1 }
data.train.synthetic = { samples = 200, shape = [1, 6, 6], classes = 3, separation = 1 }
data.test.synthetic = { samples = 70, shape = [1, 6, 6], classes = 3, separation = 1 }
train = { epochs = 3, batch_size = 32 }
optimizer.rate = 0.01
schedule = { name = "cosine", epochs = 4 }
checkpoint = { every_steps = 3, keep = 100 }
)";

struct Outcome {
  int status = 0;
  std::string output;
  std::string errors;

  json result() const {
    EXPECT_EQ(status, 0) << errors;
    return json::parse(output);
  }
};

MATCHER_P2(fails_with, status, message, "") {
  *result_listener << "status " << arg.status << ": " << arg.errors;
  return arg.status == status && arg.output.empty() && arg.errors.find(message) != std::string::npos;
}

class Command : public testing::Test {
 protected:
  Command() { folder.write("small.toml", small_config); }

  // In `folder`.
  Outcome weft(Words words) const {
    words.insert(words.begin(), WEFT_COMMAND);
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder.path().c_str());
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "stdout", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "stderr", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child = 0;
    int status = -1;
    if (posix_spawn(&child, WEFT_COMMAND, &actions, nullptr, arguments.data(), environ) == 0)
      waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, contents_of(folder / "stdout"),
            contents_of(folder / "stderr")};
  }

  Outcome train(Words options = {}) const {
    options.insert(options.begin(), {"train", "small.toml", "--json", "--device", "cpu"});
    return weft(options);
  }

  std::string model_in(const fs::path& run) const { return contents_of(folder / run / "model.weft"); }

  // Leaves `out` as a run that was killed after that checkpoint would.
  void cut_after(const std::string& checkpoint) const {
    fs::remove(folder / "out/model.weft");
    for (const auto& entry : fs::directory_iterator(folder / "out/checkpoints")) {
      if (entry.path().filename() > checkpoint) fs::remove(entry.path());
    }
  }

  // (a, b) to (a - b, a * 2), with files for its inputs.
  void save_pair(const std::string& second_name = "b") const {
    const Variable a = input("a", {f32, {"batch"}});
    const Variable b = input(second_name, {f32, {"batch"}});
    save(Function({a, b}, {named(a - b, "difference"), named(a * 2, "double")}), folder / "pair.weft");
    save_npy(Tensor::from<float>({2}, {5, 7}), folder / "a.npy");
    save_npy(Tensor::from<float>({2}, {1, 2}), folder / "b.npy");
  }

  TemporaryFolder folder;
};

TEST_F(Command, TrainsAndEvalRepeatsItsFigures) {
  const json trained = train().result();
  EXPECT_GT(trained["test_accuracy"], 0.9);
  EXPECT_EQ(trained["steps"], 21);
  std::vector<double> logged;
  std::istringstream log(contents_of(folder / "out/log.jsonl"));
  for (std::string line; std::getline(log, line);) logged.push_back(json::parse(line)["loss"]);
  const double loss = trained["loss"];
  EXPECT_THAT(logged, ElementsAre(testing::Gt(loss), testing::Gt(loss), loss));
  const json scored = weft({"eval", "small.toml", "--json", "--device", "cpu"}).result();
  EXPECT_EQ(scored["test_accuracy"], trained["test_accuracy"]);
  EXPECT_EQ(scored["test_loss"], trained["test_loss"]);
  EXPECT_EQ(scored["test_samples"], 70);
}

TEST_F(Command, TrainsInThePrecisionOrSaysThatItCannotHelp) {
  const Words plain = {"--set", "model.hidden=[32]"};
  train(plain).result();
  const std::string model = model_in("out");
  for (const DType precision : {bf16, f16}) {
    const std::string name(to_string(precision));
    const Outcome outcome = train({plain[0], plain[1], "--precision", name});
    const bool helps = can_compute_in(Device::cpu(), precision);
    EXPECT_GT(outcome.result()["test_accuracy"], 0.9);
    EXPECT_EQ(outcome.errors.find(name + " cannot help on cpu") == std::string::npos, helps) << outcome.errors;
    EXPECT_EQ(model_in("out") != model, helps) << name;
  }
  EXPECT_THAT(train({plain[0], plain[1], "--resume"}), fails_with(1, "execution.precision"));
  EXPECT_THAT(train({"--set", "execution.precision=half"}), fails_with(1, "bfloat16"));
  EXPECT_THAT(train({"--precision", "half"}), fails_with(2, "bfloat16"));
}

TEST_F(Command, TheSeedDecidesTheModelFileAndEarlierRunsAreKept) {
  train().result();
  EXPECT_THAT(train({"--set", "data.prefetch=0"}).errors, HasSubstr("moved the earlier run to out/earlier-1"));
  train({"--set", "seed=5"}).result();
  EXPECT_TRUE(model_in("out/earlier-1") == model_in("out/earlier-2"));
  EXPECT_FALSE(model_in("out/earlier-1") == model_in("out"));
}

TEST_F(Command, ResumesToTheSameBytes) {
  const json unbroken = train().result();
  const std::string model = model_in("out");
  // After the last step, inside an epoch, and at the end of one.
  for (const char* checkpoint : {"step-0000000021.weft", "step-0000000009.weft", "step-0000000007.weft"}) {
    cut_after(checkpoint);
    const Outcome resumed = train({"--resume"});
    EXPECT_THAT(resumed.errors, HasSubstr(checkpoint));
    EXPECT_EQ(resumed.result(), unbroken);
    EXPECT_TRUE(model_in("out") == model) << checkpoint;
  }
  EXPECT_THAT(train({"--set", "output=longer", "--set", "train.epochs=1", "--resume"}).errors, HasSubstr("afresh"));
  train({"--set", "output=longer", "--resume"}).result();
  EXPECT_TRUE(model_in("longer") == model);
}

TEST_F(Command, ResumesPastADamagedCheckpointButNotAnotherRun) {
  train({"--set", "checkpoint.keep=2"}).result();
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "out/checkpoints"), {}), 2);
  const std::string model = model_in("out");
  EXPECT_THAT(train({"--resume", "--set", "train.batch_size=33"}), fails_with(1, "its train.batch_size is 32"));
  EXPECT_THAT(train({"--resume", "--set", "model.hidden=[8]"}), fails_with(1, "its model.hidden is [16]"));
  EXPECT_THAT(train({"--resume", "--set", "train.epochs=2"}), fails_with(1, "longer than train.epochs"));

  fs::remove(folder / "out/model.weft");
  fs::resize_file(folder / "out/checkpoints/step-0000000021.weft", 100);
  const fs::path unfinished = folder.write("out/checkpoints/.weft-1.partial", "");
  EXPECT_THAT(train({"--resume"}).errors, HasSubstr("passing over a damaged checkpoint"));
  EXPECT_FALSE(fs::exists(unfinished));
  EXPECT_TRUE(model_in("out") == model);
}

TEST_F(Command, AFailedRunLeavesNoModel) {
  EXPECT_THAT(train({"--set", "data.test=absent.npy"}), fails_with(1, "there is no file absent.npy"));
  EXPECT_FALSE(fs::exists(folder / "out"));
  EXPECT_THAT(train({"--set", "optimizer.rate=1e30"}), fails_with(1, "the loss became"));
  EXPECT_THAT(weft({"eval", "small.toml"}), fails_with(1, "there is no out/model.weft"));
}

TEST_F(Command, TwoRunsCannotShareAFolder) {
  const int descriptor = open(folder.path().c_str(), O_RDONLY | O_CLOEXEC);
  flock(descriptor, LOCK_EX);
  EXPECT_THAT(train({"--set", "output=."}), fails_with(1, "another run is writing"));
  close(descriptor);
}

TEST_F(Command, RunMatchesFilesByNameOrOrder) {
  save_pair();
  const json printed = weft({"run", "pair.weft", "--input", "a.npy", "b.npy", "--json"}).result();
  EXPECT_EQ(printed["outputs"][0]["values"], json({4, 5}));
  EXPECT_EQ(printed["outputs"][1]["values"], json({10, 14}));
  EXPECT_EQ(weft({"run", "pair.weft", "--input", "b=a.npy", "--input", "b.npy", "--output", "first.npy"}).status, 0);
  EXPECT_THAT(values_of(load_npy(folder / "first.npy")), ElementsAre(-4, -5));
  EXPECT_EQ(weft({"run", "--input", "a.npy", "b.npy", "--output", "double=second.npy", "pair.weft"}).status, 0);
  EXPECT_THAT(values_of(load_npy(folder / "second.npy")), ElementsAre(10, 14));
}

TEST_F(Command, RunNamesWhatIsWrong) {
  save_pair();
  save_npy(counting(f64, {2}), folder / "doubles.npy");
  EXPECT_THAT(weft({"run", "pair.weft", "--input", "a.npy"}), fails_with(1, R"(the input "b")"));
  EXPECT_THAT(weft({"run", "pair.weft", "--input", "c=a.npy"}), fails_with(1, R"(no input "c"; it has [a, b])"));
  EXPECT_THAT(weft({"run", "pair.weft", "--input", "a=a.npy", "a=b.npy"}), fails_with(1, "given twice"));
  EXPECT_THAT(weft({"run", "pair.weft", "--input", "a.npy", "doubles.npy"}), fails_with(1, "float64"));
  EXPECT_THAT(weft({"run", "a.npy"}), fails_with(1, "a.npy"));
}

TEST_F(Command, EndsALoopAfterSoManyTurnsUnlessTheLimitIsLifted) {
  const Variable end = input("end", {f32, {}});
  const auto counted = [&](const Variable& start, const std::function<Variable(const Variable&)>& next) {
    return while_loop(
        {start}, [&](const Variables& now) { return now[0] < end; },
        [&](const Variables& now) { return Variables{next(now[0])}; })[0];
  };
  const auto add_one = [](const Variable& count) { return count + 1; };
  const Variable zero = scalar(0, f32);
  save(Function({end}, {counted(zero, add_one), counted(zero + 1, add_one)}), folder / "two.weft");
  save(Function({end}, {counted(zero, [&](const Variable& count) { return counted(count, add_one); })}),
       folder / "nested.weft");
  const auto run = [&](const std::string& model, double count, Words words = {}) {
    save_npy(Tensor::full(f32, {}, count), folder / "end.npy");
    words.insert(words.begin(), {"run", model, "--input", "end.npy", "--device=cpu", "--json"});
    return weft(words);
  };
  EXPECT_THAT(run("two.weft", HUGE_VAL), fails_with(1, "has not ended after 1000000 turns"));
  EXPECT_EQ(run("two.weft", 1'000'001, {"--max-turns=0"}).result()["outputs"][0]["values"][0], 1'000'001);
  EXPECT_EQ(run("two.weft", 5, {"--max-turns=5"}).result()["outputs"][1]["values"][0], 5);
  EXPECT_THAT(run("two.weft", 6, {"--max-turns=5"}), fails_with(1, "--max-turns 0 lifts this limit"));
  EXPECT_THAT(run("nested.weft", 5, {"--max-turns=5"}), fails_with(1, "after 5 turns"));
  EXPECT_THAT(run("two.weft", 5, {"--max-turns=-1"}), fails_with(2, "--max-turns"));
}

TEST_F(Command, BenchTimesPassesAndWritesNothing) {
  const json training = weft({"bench", "small.toml", "--json", "--seconds", "0", "--profile"}).result();
  EXPECT_TRUE(training["ms"].is_number());
  EXPECT_EQ(training["parameters"], 4 * 9 + 2 * 4 + (36 + 1) * 16 + (16 + 1) * 3);
  EXPECT_DOUBLE_EQ(training["samples"], 200.0 / 7);
  double shares = 0;
  for (const json& kernel : training["kernels"]) shares += kernel["share"].get<double>();
  EXPECT_NEAR(shares, 1, 1e-9);
  EXPECT_FALSE(fs::exists(folder / "out"));
  const json traced = weft({"bench", "small.toml", "--json", "--seconds", "0", "--trace", "trace.json"}).result();
  const json events = json::parse(contents_of(folder / "trace.json"))["traceEvents"];
  const auto count = [&](const auto& holds) { return std::count_if(events.begin(), events.end(), holds); };
  const auto steps = count([](const json& event) { return event["name"] == "step"; });
  EXPECT_GT(steps, 1);
  EXPECT_EQ(count([](const json& event) { return event.contains("args"); }), steps * traced["kernels"].size());
  for (size_t i = 1; i < events.size(); ++i) {
    const double previous_end = events[i - 1]["ts"].get<double>() + events[i - 1]["dur"].get<double>();
    EXPECT_TRUE(events[i]["name"] == "step" || events[i]["ts"] >= previous_end) << events[i];
  }
  EXPECT_GT(traced["between_kernels_ms"], 0);
  EXPECT_GT(traced["first_step_ms"], 0);

  save_pair();
  const json running = weft({"bench", "pair.weft", "--input", "a.npy", "b.npy", "--json", "--seconds", "0"}).result();
  EXPECT_TRUE(running["ms"].is_number() && running["first_result_ms"].is_number());
}

TEST_F(Command, InspectsAndConverts) {
  const Variable x = input("x", {f32, {"batch", 3}});
  save(Function({x}, {dense(5, {.bias = false})(x)}), folder / "dense.weft");
  const json inspected = weft({"inspect", "dense.weft", "--plan", "--json"}).result();
  EXPECT_EQ(inspected["inputs"][0]["shape"], json({"batch", 3}));
  EXPECT_EQ(inspected["parameters"], 15);
  EXPECT_EQ(inspected["flops"], 30);
  EXPECT_THAT(inspected["plan"].get<std::string>(), HasSubstr("float32[batch, 5]"));
  EXPECT_EQ(weft({"convert", "dense.weft", "copy.weft"}).status, 0);
  EXPECT_TRUE(contents_of(folder / "copy.weft") == contents_of(folder / "dense.weft"));
  EXPECT_THAT(weft({"convert", "dense.weft", "copy.txt"}), fails_with(1, "copy.txt"));
}

TEST_F(Command, CutKeepsOneValueAndTheInputsThatItNeeds) {
  const std::string checkpoint = WEFT_SOURCE "/tests/serialization/cntk/recorded/checkpoint.model";
  EXPECT_EQ(weft({"convert", checkpoint, "logits.weft", "--cut", "logits"}).status, 0);
  const Function model = load(folder / "logits.weft");
  EXPECT_EQ(model.output().name(), "logits");
  EXPECT_EQ(model.inputs().size(), 1);
  EXPECT_THAT(weft({"inspect", checkpoint, "--cut", "scores"}), fails_with(1, "scores"));
}

TEST_F(Command, ShapeSuppliesWhatAnotherFormatLeavesOpen) {
  // An ONNX model, y = Identity(x), whose x is float32 of no stated shape.
  folder.write("open.onnx", "\10\10:\42\12\20\12\1x\22\1y\42\10IdentityZ\11\12\1x\22\4\12\2\10\1b\3\12\1yB\2\20\21");
  save_pair();
  EXPECT_THAT(weft({"inspect", "open.onnx"}), fails_with(1, "--shape"));
  EXPECT_THAT(weft({"inspect", "open.onnx", "--shape", "x=batch, 3"}).output, HasSubstr("float32[batch, 3]"));
  EXPECT_EQ(weft({"run", "open.onnx", "--input", "a.npy", "--json"}).result()["outputs"][0]["values"], json({5, 7}));
  EXPECT_THAT(weft({"run", "open.onnx", "--input", "a.npy", "--shape", "x=3"}), fails_with(1, "expected float32[3]"));
  EXPECT_THAT(weft({"inspect", "open.onnx", "--shape", "z=3"}), fails_with(1, "its inputs are [x]"));
  EXPECT_THAT(weft({"inspect", "open.onnx", "--shape", "x=-1"}), fails_with(2, "expected a size or a name"));
  EXPECT_THAT(weft({"inspect", "open.onnx", "--shape", "3"}), fails_with(2, "expected NAME=SIZES"));
}

TEST_F(Command, NamesStayTextInADrawing) {
  save_pair("\"]; x -> y \\N &lt;\n");
  EXPECT_THAT(weft({"inspect", "pair.weft", "--dot"}).output, HasSubstr(R"(\n\"]; x -> y \\N &amp;lt; \n)"));
}

TEST_F(Command, ListsDevicesAndSaysWhichItChose) {
  EXPECT_EQ(weft({"--json", "devices"}).result()["devices"][0]["device"], "cpu");
  EXPECT_THAT(weft({"eval", "small.toml"}).errors, HasSubstr("using the device"));
  EXPECT_THAT(weft({"train", "small.toml", "--device", "cuda:99"}), fails_with(1, "cuda"));
}

TEST_F(Command, WrongUsageHasStatusTwo) {
  const std::vector<Words> lines = {{},
                                    {"trian"},
                                    {"train"},
                                    {"devices", "--colour"},
                                    {"devices", "--device", "tpu"},
                                    {"devices", "--threads", "0"},
                                    {"train", "small.toml", "--set", "seed"},
                                    {"bench", "small.toml", "--cut", "output"},
                                    {"bench", "small.toml", "--input", "a.npy"}};
  for (const Words& words : lines) EXPECT_THAT(weft(words), fails_with(2, "")) << testing::PrintToString(words);
  EXPECT_THAT(weft({"train", "--help"}).output, HasSubstr("--resume"));
}

TEST_F(Command, RunPacksItsInputsAndPadsItsOutputs) {
  const Variable x = input("x", sequence_of(f32));
  const Variable bag = sparse_input("bag", sequence_of(f32, {2}));
  const Variable weighted = x + squeeze(matmul(bag, constant(Tensor::from<float>({2, 1}, {10, 100}))), 1);
  save(Function({x, bag}, {named(sequence::reverse(x), "reversed"), named(sequence::sum(weighted), "total")}),
       folder / "sequences.weft");
  save_npy(Tensor::from<float>({2, 3}, {1, 2, 9, 3, 9, 9}), folder / "x.npy");
  save_npy(Tensor::from<float>({2, 2, 2}, {1, 0, 0, 1, 0, 2, 9, 9}), folder / "bag.npy");
  save_npy(Tensor::from<float>({2}, {4, 5}), folder / "steps.npy");
  save_npy(Tensor::from<int32_t>({2}, {2, 1}), folder / "lengths.npy");
  save_npy(Tensor::from<int64_t>({2}, {4, 1}), folder / "long.npy");
  const auto run = [&](Words words) {
    words.insert(words.begin(), {"run", "sequences.weft", "--json", "--device", "cpu", "--input"});
    return weft(words);
  };
  const json outputs = run({"x.npy", "bag.npy", "--lengths", "x=lengths.npy"}).result()["outputs"];
  EXPECT_EQ(outputs[0]["values"], json({2, 1, 3, 0}));
  EXPECT_EQ(outputs[0]["lengths"], json({2, 1}));
  EXPECT_EQ(outputs[1]["values"], json({113, 203}));
  EXPECT_EQ(run({"x.npy"}).result()["outputs"][0]["values"], json({9, 2, 1, 9, 9, 3}));
  EXPECT_EQ(run({"steps.npy"}).result()["outputs"][0]["shape"], json({2, 1}));
  EXPECT_THAT(run({"x.npy", "--output", "total=total.npy"}), fails_with(1, "the input \"bag\""));
  EXPECT_THAT(run({"x.npy", "--lengths", "long.npy"}), fails_with(1, "long.npy: "));
  EXPECT_THAT(run({"bag.npy"}), fails_with(1, "takes sequences as [batch, time]"));
}

TEST_F(Command, ATaggerStreamsResumesAndKeepsItsVocabulary) {
  std::string sentences;
  for (int i = 0; i < 30; ++i)
    sentences += i % 3 == 0 ? "Dogs NOUN\nbark VERB\n\n" : "the DET\ncat NOUN\nsleeps VERB\n\n";
  folder.write("train.conll", sentences);
  folder.write("test.conll", "sleeps VERB\nDOGS NOUN\n");
  folder.write("small.toml", R"(
output = "out"
model = { name = "tagger", embedding = 8, width = 8 }
data = { train = "train.conll", test = "test.conll", window_bytes = 200 }
train = { epochs = 5, batch_tokens = 12 }
optimizer.rate = 0.02
checkpoint = { every_steps = 3, keep = 100 })");
  const json trained = train().result();
  EXPECT_EQ(trained["accuracy"], 1);
  const std::string unbroken = model_in("out");
  cut_after("step-0000000012.weft");
  EXPECT_THAT(train({"--resume"}).errors, HasSubstr("step-0000000012"));
  EXPECT_TRUE(model_in("out") == unbroken);

  fs::remove(folder / "train.conll");
  const json scored = weft({"eval", "small.toml", "--json", "--device", "cpu"}).result();
  EXPECT_EQ(scored["test_loss"], trained["test_loss"]);
  EXPECT_EQ(scored["test_samples"], 2);
  EXPECT_EQ(weft({"inspect", "out/model.weft", "--json"}).result()["metadata"]["tags"], "DET\nNOUN\nVERB\n");
  folder.write("news.txt", "The cat sleeps\r\n\r\ndogs bark\r\n");
  EXPECT_EQ(weft({"run", "out/model.weft", "--input", "news.txt"}).output,
            "news.txt\t1\tDET\tNOUN\tVERB\nnews.txt\t2\tNOUN\tVERB\n");
  EXPECT_EQ(weft({"run", "out/model.weft", "--input", "test.conll", "--json"}).result()["tokens"].size(), 2U);
}

TEST_F(Command, TheEncoderDecoderLearnsToReverseAndDecodes) {
  fs::copy(WEFT_SOURCE "/models/encoder_decoder.toml", folder / "small.toml", fs::copy_options::overwrite_existing);
  const std::string task = "={task='reverse', samples=3200, symbols=4, max_length=4}";
  const json trained = train({"--threads", "1", "--set", "output=out", "--set", "data.train.strings" + task, "--set",
                              "data.test.strings" + task})
                           .result();
  EXPECT_GT(trained["test_decoded_accuracy"], 0.95);
  save_npy(Tensor::from<int64_t>({2, 3}, {1, 2, 4, 3, 1, 0}), folder / "strings.npy");
  save_npy(Tensor::from<int64_t>({2}, {3, 2}), folder / "lengths.npy");
  const json ran =
      weft({"run", "out/model.weft", "--json", "--input", "strings.npy", "--lengths", "lengths.npy"}).result();
  EXPECT_EQ(ran["outputs"][0]["values"], json({4, 2, 1, 0, 1, 3, 0, 0}));
  EXPECT_EQ(ran["outputs"][0]["lengths"], json({4, 3}));
}

TEST_F(Command, EveryShippedConfigTrainsOnOtherData) {
  save_npy(counting(u8, {6, 8, 8}), folder / "x.npy");
  save_npy(counting(i32, {6}), folder / "y.npy");
  for (const char* config : {"models/fashion_mlp", "models/fashion_cnn", "models/fashion_resnet", "bench/mlp",
                             "bench/cnn", "bench/resnet20"}) {
    const Outcome outcome =
        weft({"train", fs::path(WEFT_SOURCE) / config += ".toml", "--set", "data.train=x.npy", "--set",
              "data.test=x.npy", "--set", "output=out", "--set", "train.epochs=1", "--json"});
    EXPECT_EQ(outcome.result()["steps"], 1) << config;
  }
}

}  // namespace
}  // namespace weft::test
