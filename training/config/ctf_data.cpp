// Which streams of a CTF file are the input and the labels, and how to read them.

#include <algorithm>
#include <array>

#include "weft/tensor/text.h"
#include "weft/training/config/sequence_data.h"
#include "weft/training/readers/ctf.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

constexpr std::array<std::string_view, 4> format_names = {"dense", "sparse", "one_hot", "integer"};
constexpr std::array<std::string_view, 8> label_names = {"label", "labels", "target", "targets",
                                                         "tag",   "tags",   "class",  "y"};
constexpr std::array<std::string_view, 2> stream_keys = {"ctf.input", "ctf.label"};

// As in "word one_hot 10000 time".
std::string description_of(const TextStream& stream) {
  return std::string(trimmed(text("{} {} {} {}", stream.name, format_names.at(static_cast<size_t>(stream.format)),
                                  stream.width, stream.axis)));
}

TextStream stream_of(const std::string& description) {
  std::string_view rest = description;
  const std::string_view name = take_word(rest);
  const auto format = std::ranges::find(format_names, take_word(rest)) - format_names.begin();
  const auto width = parse_number<int64_t>(take_word(rest));
  if (format == std::ssize(format_names) || !width) fail("the model's metadata {} is no stream", excerpt(description));
  return {std::string(name), static_cast<SampleFormat>(format), *width, std::string(rest)};
}

// The positions of the input and the labels.
std::pair<size_t, size_t> roles_of(const CtfSurvey& survey, const DataRequest& request) {
  Names names;
  for (const StreamSurvey& stream : survey.streams) names.emplace_back(stream.name);
  const Setting input = request.data["input"];
  const Setting label = request.data["label"];
  if (input && label) return {input.one_of(names), label.one_of(names)};
  if (names.size() != 2) {
    fail("{} has the streams {}; name one with the key data.input and another with data.label", request.path, names);
  }
  const auto says_labels = [&](size_t i) { return std::ranges::count(label_names, lowered(names[i])) > 0; };
  size_t labels = says_labels(0) && !says_labels(1) ? 0 : 1;
  if (input) labels = 1 - input.one_of(names);
  if (label) labels = label.one_of(names);
  return {1 - labels, labels};
}

// An index beyond the limit is left for the reader, which knows its line.
TextStream stream_for(const StreamSurvey& found, bool as_indices, int64_t least_width) {
  const int64_t indices = std::max(std::min(found.indices, max_classes), least_width);
  if (found.is_sparse) return {found.name, as_indices ? SampleFormat::one_hot : SampleFormat::sparse, indices};
  if (as_indices && found.dense_width <= 1) return {found.name, SampleFormat::integer, indices};
  return {found.name, as_indices ? SampleFormat::one_hot : SampleFormat::dense,
          std::max<int64_t>(found.dense_width, 1)};
}

std::vector<TextStream> infer_streams(const DataRequest& request, const std::vector<Setting>& other_files) {
  CtfSurvey survey;
  survey.add(request.path);
  const auto [input_position, label_position] = roles_of(survey, request);
  for (const Setting& other : other_files) other.blame([&] { survey.add(path_of(other, request.data)); });
  const StreamSurvey& inputs = survey.streams[input_position];
  const StreamSurvey& labels = survey.streams[label_position];

  const Setting dtype = request.data["dtype"];
  const bool are_words = dtype ? dtype.one_of({"float32", "int64"}) == 1 : inputs.is_sparse && inputs.is_one_hot;
  TextStream input = stream_for(inputs, are_words, least_vocabulary(request.data));
  TextStream label = stream_for(labels, request.config.loss_of(labels.name).takes_classes, 1);
  if (!request.data["aligned"].flag_or(true)) {
    label.axis = label_axis;
    return {input, label};
  }
  if (inputs.samples <= survey.sequences) input.axis.clear();
  // Whichever is nearer, so that a line too many or too few is reported as that.
  if (labels.samples - survey.sequences <= inputs.samples - labels.samples) label.axis.clear();
  return {input, label};
}

}  // namespace

LabelledCorpus open_ctf(const DataRequest& request, const std::vector<Setting>& other_files, int64_t window_bytes) {
  std::vector<TextStream> streams;
  for (const std::string_view key : stream_keys) {
    if (request.saved.contains(key)) streams.push_back(stream_of(request.saved.find(key)->second));
  }
  if (streams.size() != stream_keys.size()) {
    streams = infer_streams(request, other_files);
    // A model that gets a new head still takes its input as it did.
    if (const auto input = request.saved.find(stream_keys[0]); input != request.saved.end()) {
      streams[0] = stream_of(input->second);
    }
  }
  Metadata metadata;
  for (size_t i = 0; i < streams.size(); ++i) metadata.emplace(stream_keys.at(i), description_of(streams[i]));
  return {ctf_corpus(request.path, streams, window_bytes), metadata};
}

}  // namespace weft
