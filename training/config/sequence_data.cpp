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

namespace weft {
namespace {

enum class TextFormat : uint8_t { ctf, conll };

std::optional<std::filesystem::path> file_of(const Setting& split, const Setting& data) {
  if (!split || (split.is_table() && !split["path"])) return std::nullopt;
  try {
    return (split.is_table() ? split["path"] : split).existing_path();
  } catch (const SettingError& error) {
    if (!data["source"]) throw;
    throw SettingError(text("{}; {}", error.what(), data["source"].string()));
  }
}

// Reads little, since the file may be binary.
std::string first_words(const std::filesystem::path& path) {
  std::string start(256, ' ');
  if (is_regular_file(path)) std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start.substr(std::min(start.find_first_not_of("\xEF\xBB\xBF \t\r\n"), start.size()));
}

std::optional<TextFormat> text_format_of(const std::filesystem::path& path, const Setting& data) {
  if (const Setting format = data["format"]) return static_cast<TextFormat>(format.one_of({"ctf", "conll"}));
  const std::string extension = lowered(path.extension().string());
  if (extension == ".ctf") return TextFormat::ctf;
  if (extension.starts_with(".conll")) return TextFormat::conll;
  const std::string start = first_words(path);
  if (looks_like_ctf(start)) return TextFormat::ctf;
  if (start.starts_with("-DOCSTART-")) return TextFormat::conll;
  return std::nullopt;
}

std::optional<int64_t> optional_count(const Setting& setting) {
  return setting ? std::optional(setting.integer(1)) : std::nullopt;
}

Vocabulary learn_vocabulary(const CorpusRequest& request, const ConllColumns& columns) {
  const VocabularyOptions defaults;
  const VocabularyOptions options = {.columns = columns,
                                     .min_count = request.data["min_count"].integer_or(defaults.min_count, 1),
                                     .lowercase = request.data["lowercase"].flag_or(defaults.lowercase)};
  Vocabulary vocabulary = conll_vocabulary(request.path, options);
  if (!request.other_path) return vocabulary;
  const Vocabulary other = request.data["test"].blame([&] { return conll_vocabulary(*request.other_path, options); });
  const std::vector<std::string> own = std::exchange(vocabulary.tags, {});
  std::ranges::set_union(own, other.tags, std::back_inserter(vocabulary.tags));
  return vocabulary;
}

LabelledCorpus open_conll(const CorpusRequest& request) {
  const ConllColumns columns = {.word = optional_count(request.data["word_column"]),
                                .tag = optional_count(request.data["tag_column"])};
  const Vocabulary vocabulary = request.model ? vocabulary_in(*request.model) : learn_vocabulary(request, columns);
  Corpus corpus = conll_corpus(request.path, vocabulary, columns, request.window_bytes);
  corpus.streams[0].width = std::max(corpus.streams[0].width, least_vocabulary(request.data));
  return {std::move(corpus), to_metadata(vocabulary)};
}

LabelledCorpus open_text(CorpusRequest request, TextFormat format) {
  if (request.split == Split::train && !request.model) {
    const auto test = file_of(request.data["test"], request.data);
    if (test && text_format_of(*test, request.data) == format) request.other_path = test;
  }
  // The indices of the one format mean nothing in the other.
  if (request.model && request.model->contains(format == TextFormat::ctf ? "words" : "ctf.input")) {
    fail("{} is {}, but the model learns from {}", request.path, format == TextFormat::ctf ? "CTF" : "CoNLL",
         format == TextFormat::ctf ? "CoNLL" : "CTF");
  }
  return format == TextFormat::ctf ? open_ctf(request) : open_conll(request);
}

bool holds_indices(const Stream& stream) {
  return stream.format == StreamFormat::one_hot || stream.format == StreamFormat::integer;
}

Variable input_for(const Stream& stream) {
  const DType dtype = holds_indices(stream) ? i64 : f32;
  Type type = stream.axis.empty() ? Type{dtype, {"batch"}} : sequence_of(dtype, {}, stream.axis);
  if (!holds_indices(stream)) type.dims.emplace_back(stream.width);
  return stream.format == StreamFormat::sparse ? sparse_input(stream.name, type) : input(stream.name, type);
}

SequenceBatchOptions batch_options(const Config& config, Split split) {
  const Setting data = config.settings["data"];
  return {.batch_size = config.batch_size,
          .batch_tokens = config.batch_tokens,
          .shuffle = data["shuffle"].flag_or(true) && split == Split::train,
          .seed = config.seed_for(SeedUse::shuffling),
          .window_bytes = data["window_bytes"].integer_or(SequenceBatchOptions().window_bytes, 1)};
}

Dataset dataset_of(LabelledCorpus labelled, const Config& config, Split split) {
  const Setting data = config.settings["data"];
  for (const std::string_view key : {"shape", "channels_last", "divide_by"}) {
    if (data[key]) data[key].reject("this key is for arrays, not for sequences or text");
  }
  const Stream inputs = labelled.corpus.streams[0];
  const Stream labels = labelled.corpus.streams[1];
  if (holds_indices(labels) != config.loss.takes_classes) {
    fail("its labels are {}, which {} does not take", holds_indices(labels) ? "classes" : "numbers", config.loss.name);
  }
  const int64_t samples = labelled.corpus.record_count();
  return {.setting = setting_of(config, split),
          .reader = prefetched(corpus_reader(std::move(labelled.corpus), batch_options(config, split)), data),
          .inputs = {input_for(inputs)},
          .labels = input_for(labels),
          .samples = samples,
          .classes = labels.width,
          .vocabulary = inputs.format == StreamFormat::dense ? 0 : inputs.width,
          .metadata = std::move(labelled.metadata)};
}

}  // namespace

std::optional<Dataset> open_sequence_dataset(const Config& config, Split split, const std::optional<Metadata>& model) {
  const Setting data = config.settings["data"];
  const Setting setting = setting_of(config, split);
  if (setting.is_table() && setting["strings"]) {
    setting.allow({"strings"});
    const uint64_t seed = derive_seed(config.seed_for(SeedUse::synthetic_data), static_cast<uint64_t>(split));
    return dataset_of(generate_strings(setting["strings"], seed), config, split);
  }
  const auto path = file_of(setting, data);
  const auto format = path ? text_format_of(*path, data) : std::nullopt;
  if (!path || !format) return std::nullopt;
  if (setting.is_table()) setting.allow({"path"});
  const CorpusRequest request = {.config = config,
                                 .data = data,
                                 .split = split,
                                 .path = *path,
                                 .model = model,
                                 .window_bytes = batch_options(config, split).window_bytes};
  return dataset_of(open_text(request, *format), config, split);
}

}  // namespace weft
