#include "weft/training/config/sequence_data.h"

#include <algorithm>
#include <utility>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/sparse.h"
#include "weft/tensor/philox.h"
#include "weft/tensor/text.h"
#include "weft/training/readers/conll.h"
#include "weft/training/readers/ctf.h"
#include "weft/training/readers/format_signs.h"

namespace weft {
namespace {

// Reads little, since the file may be binary.
std::string first_words(const std::filesystem::path& path) {
  const std::string start = first_bytes(path, 256);
  return start.substr(std::min(start.find_first_not_of("\xEF\xBB\xBF \t\r\n"), start.size()));
}

bool is_ctf(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".ctf" || (!extension.starts_with(".conll") && looks_like_ctf(first_words(path)));
}

bool is_conll(const std::filesystem::path& path) {
  return extension_of(path).starts_with(".conll") || first_words(path).starts_with("-DOCSTART-");
}

std::vector<Setting> other_files(const DataRequest& request, bool (*recognizes)(const std::filesystem::path&)) {
  std::vector<Setting> files;
  if (request.split != Split::train) return files;
  for (const Setting& split : {request.data["test"], request.data["validation"]}) {
    const std::filesystem::path path = split.is_number() ? "" : path_of(split, request.data);
    if (!path.empty() && (request.data["format"] || recognizes(path))) files.push_back(split);
  }
  return files;
}

int64_t window_bytes(const DataRequest& request) {
  return request.data["window_bytes"].integer_or(SequenceBatchOptions().window_bytes, 1);
}

std::optional<int64_t> optional_count(const Setting& setting) {
  return setting ? std::optional(setting.integer(1)) : std::nullopt;
}

Vocabulary learn_vocabulary(const DataRequest& request, const ConllColumns& columns) {
  const VocabularyOptions defaults;
  const VocabularyOptions options = {.columns = columns,
                                     .min_count = request.data["min_count"].integer_or(defaults.min_count, 1),
                                     .lowercase = request.data["lowercase"].flag_or(defaults.lowercase)};
  Vocabulary vocabulary = conll_vocabulary(request.path, options);
  for (const Setting& file : other_files(request, is_conll)) {
    const Vocabulary other = file.blame([&] { return conll_vocabulary(path_of(file, request.data), options); });
    const std::vector<std::string> own = std::exchange(vocabulary.tags, {});
    std::ranges::set_union(own, other.tags, std::back_inserter(vocabulary.tags));
  }
  return vocabulary;
}

Vocabulary vocabulary_for(const DataRequest& request, const ConllColumns& columns) {
  if (request.saved.contains("tags")) return vocabulary_in(request.saved);
  Vocabulary learned = learn_vocabulary(request, columns);
  if (request.split == Split::train && !request.config.settings["model"]["file"]) return learned;
  // A saved model's words are its own, though it may get a head for other tags.
  Metadata metadata = request.saved;
  metadata["tags"] = to_metadata(learned).at("tags");
  return vocabulary_in(metadata);
}

bool holds_indices(const TextStream& stream) {
  return stream.format == SampleFormat::one_hot || stream.format == SampleFormat::integer;
}

Variable input_for(const TextStream& stream) {
  const DType dtype = holds_indices(stream) ? i64 : f32;
  Type type = stream.axis.empty() ? Type{dtype, {"batch"}} : sequence_of(dtype, {}, stream.axis);
  if (!holds_indices(stream)) type.dims.emplace_back(stream.width);
  return stream.format == SampleFormat::sparse ? sparse_input(stream.name, type) : input(stream.name, type);
}

Dataset dataset_of(LabelledCorpus labelled, const DataRequest& request) {
  Corpus& corpus = labelled.corpus;
  const TextStream inputs = corpus.streams[0];
  const TextStream labels = corpus.streams[1];
  if (const Loss loss = request.config.loss_of(labels.name); holds_indices(labels) != loss.takes_classes) {
    fail("its labels are {}, which {} does not take", holds_indices(labels) ? "classes" : "numbers", loss.name);
  }
  if (!request.chooses_all()) corpus = subset_of(corpus, request.chosen(corpus.record_count()));
  const int64_t samples = corpus.record_count();
  const BatchOptions batches = request.batch_options();
  return {.setting = request.setting,
          .reader = corpus_reader(std::move(corpus), {.batch_size = batches.batch_size,
                                                      .batch_tokens = request.config.batch_tokens,
                                                      .shuffle = batches.shuffle,
                                                      .seed = batches.seed,
                                                      .window_bytes = window_bytes(request)}),
          .inputs = {input_for(inputs)},
          .targets = {{input_for(labels), labels.width}},
          .samples = samples,
          .vocabulary = inputs.format == SampleFormat::dense ? 0 : inputs.width,
          .metadata = std::move(labelled.metadata)};
}

// The indices of the one format mean nothing in the other.
void check_text(const DataRequest& request, std::string_view own, std::string_view other, std::string_view other_key) {
  if (request.setting.is_table()) request.setting.allow({"path"});
  if (request.saved.contains(other_key)) fail("{} is {}, but the model learns from {}", request.path, own, other);
}

Dataset open_ctf_data(const DataRequest& request) {
  check_text(request, "CTF", "CoNLL", "words");
  return dataset_of(open_ctf(request, other_files(request, is_ctf), window_bytes(request)), request);
}

Dataset open_conll_data(const DataRequest& request) {
  check_text(request, "CoNLL", "CTF", "ctf.input");
  const ConllColumns columns = {.word = optional_count(request.data["word_column"]),
                                .tag = optional_count(request.data["tag_column"])};
  const Vocabulary vocabulary = vocabulary_for(request, columns);
  Corpus corpus = conll_corpus(request.path, vocabulary, columns, window_bytes(request));
  corpus.streams[0].width = std::max(corpus.streams[0].width, least_vocabulary(request.data));
  return dataset_of({std::move(corpus), to_metadata(vocabulary)}, request);
}

Reader open_sentences(const std::filesystem::path& path, const Model& model) {
  const Vocabulary vocabulary = vocabulary_in(model.metadata);
  const SequenceBatchOptions options = {.shuffle = false};
  return corpus_reader(is_conll(path) ? untagged_conll_corpus(path, vocabulary, options.window_bytes)
                                      : sentence_corpus(path, vocabulary, options.window_bytes),
                       options);
}

Dataset open_strings(const DataRequest& request) {
  request.setting.allow({"strings"});
  const uint64_t seed =
      derive_seed(request.config.seed_for(SeedUse::synthetic_data), static_cast<uint64_t>(request.source()));
  return dataset_of(generate_strings(request.setting["strings"], seed), request);
}

// One list, so that a config can be pointed at text of the other format.
Names sequence_keys() {
  return {"dtype",   "vocabulary",  "window_bytes", "input",     "label",
          "aligned", "word_column", "tag_column",   "min_count", "lowercase"};
}

}  // namespace

DataFormat ctf_format() { return {"ctf", sequence_keys(), is_ctf, open_ctf_data}; }
DataFormat conll_format() { return {"conll", sequence_keys(), is_conll, open_conll_data, open_sentences}; }
DataFormat strings_format() { return {"strings", sequence_keys(), nullptr, open_strings}; }

}  // namespace weft
