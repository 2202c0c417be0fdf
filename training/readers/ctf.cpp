#include "weft/training/readers/ctf.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "weft/tensor/text.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

constexpr size_t absent = std::string_view::npos;
constexpr size_t max_streams = 1024;
constexpr int64_t max_width = int64_t{1} << 31;

std::optional<uint64_t> id_of(const Lines& lines) {
  const std::string_view start = trimmed(lines.line().substr(0, lines.line().find('|')));
  const auto id = parse_number<uint64_t>(start);
  if (!id && !start.empty()) lines.reject(text("expected a sequence id or '|', but got {}", excerpt(start)));
  return id;
}

// Calls `visit(name, values)` for each field of the line that is no comment.
template <class Visit>
void visit_fields(const Lines& lines, const Visit& visit) {
  const std::string_view line = lines.line();
  for (size_t bar = line.find('|'); bar != absent;) {
    const size_t begin = bar + 1;
    bar = line.find('|', begin);
    std::string_view field = line.substr(begin, bar - begin);
    if (field.starts_with('#')) continue;
    if (field.empty() || field[0] == ' ' || field[0] == '\t') lines.reject("a stream's name must follow '|' directly");
    const std::string_view name = take_word(field);
    visit(name, field);
  }
}

// Passes over blank lines and comments, and says whether a line is left.
bool find_samples(Lines& lines) {
  for (; !lines.at_end(); lines.advance()) {
    bool has_field = false;
    const bool has_id = id_of(lines).has_value();
    visit_fields(lines, [&](std::string_view, std::string_view) { has_field = true; });
    if (has_field) return true;
    if (has_id && lines.line().find('|') == absent) lines.reject("the line has a sequence id, but no sample");
  }
  return false;
}

bool has_ids(const std::filesystem::path& path) {
  Lines lines(path);
  return find_samples(lines) && id_of(lines);
}

// Visits the fields of the next sequence and moves past it. Gives its first line's number, or nothing at the end.
template <class Visit>
std::optional<int64_t> visit_sequence(Lines& lines, bool by_ids, const Visit& visit) {
  if (!find_samples(lines)) return std::nullopt;
  const int64_t first_line = lines.position().number;
  const std::optional<uint64_t> id = id_of(lines);
  while (true) {
    visit_fields(lines, visit);
    lines.advance();
    if (!by_ids || !find_samples(lines)) return first_line;
    if (const auto next = id_of(lines); next && next != id) return first_line;
  }
}

std::optional<double> parse_value(std::string_view word) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  const auto value = parse_number<double>(word);
  return value && std::abs(*value) <= std::numeric_limits<float>::max() ? value : std::nullopt;
}

// Appends the samples of one stream on the current line to its Column.
struct SampleParser {
  const Lines& lines;
  const TextStream& stream;
  Column& column;

  void parse(std::string_view values) const {
    if (stream.format == SampleFormat::dense) return dense(values);
    if (stream.format == SampleFormat::sparse) return sparse(values);
    column.indices.push_back(stream.format == SampleFormat::one_hot ? one_hot(values) : integer(values));
  }

  [[noreturn]] void reject(std::string_view expected, std::string_view given) const {
    lines.reject(text("stream {}: expected {}, but got {}", excerpt(stream.name), expected, given));
  }

  double value(std::string_view word) const {
    const auto number = parse_value(word);
    if (!number) reject("a finite float32 number", excerpt(word));
    return *number;
  }

  std::pair<int64_t, double> entry(std::string_view word) const {
    const size_t colon = word.find(':');
    if (colon == absent) reject("INDEX:VALUE", excerpt(word));
    const int64_t index = parse_number<int64_t>(word.substr(0, colon)).value_or(-1);
    if (index < 0 || index >= stream.width) reject(text("an index in [0, {})", stream.width), excerpt(word));
    return {index, value(word.substr(colon + 1))};
  }

  void expect_width(int64_t count) const {
    if (count != stream.width) reject(text("{} dense values", stream.width), text("{}", count));
  }

  void dense(std::string_view values) const {
    int64_t count = 0;
    for (; !values.empty(); ++count) column.values.push_back(static_cast<float>(value(take_word(values))));
    expect_width(count);
  }

  void sparse(std::string_view values) const {
    while (!values.empty()) {
      const auto [index, number] = entry(take_word(values));
      column.indices.push_back(index);
      column.values.push_back(static_cast<float>(number));
    }
    column.entry_offsets.push_back(std::ssize(column.values));
  }

  int64_t one_hot(std::string_view values) const {
    constexpr std::string_view expected = "a class or a word, as a single 1 among zeros";
    const bool is_sparse = values.find(':') != absent;
    std::optional<int64_t> hot;
    int64_t count = 0;
    for (std::string_view rest = values; !rest.empty(); ++count) {
      const std::string_view word = take_word(rest);
      const auto [index, number] = is_sparse ? entry(word) : std::pair(count, value(word));
      if (number == 0) continue;
      if (number != 1 || hot) reject(expected, excerpt(values));
      hot = index;
    }
    if (!hot) reject(expected, excerpt(values));
    if (!is_sparse) expect_width(count);
    return *hot;
  }

  int64_t integer(std::string_view values) const {
    const double number = parse_value(values).value_or(-1);
    if (number < 0 || number >= static_cast<double>(stream.width) || number != std::floor(number)) {
      reject(text("a class or a word, as a whole number in [0, {})", stream.width), excerpt(values));
    }
    return static_cast<int64_t>(number);
  }
};

class SequenceParser {
 public:
  SequenceParser(std::vector<TextStream> streams, bool by_ids) : streams_(std::move(streams)), by_ids_(by_ids) {}

  bool operator()(Lines& lines, Records& records) const {
    std::vector<Seen> seen(streams_.size());
    const auto first_line = visit_sequence(lines, by_ids_, [&](std::string_view name, std::string_view values) {
      const auto i = static_cast<size_t>(std::ranges::find(streams_, name, &TextStream::name) - streams_.begin());
      if (i == streams_.size()) return;
      if (seen[i].last_line == lines.position().number) lines.reject(text("stream {} is there twice", excerpt(name)));
      if (seen[i].samples > 0 && streams_[i].axis.empty()) {
        lines.reject(text("stream {} has one sample a sequence, but this is a second", excerpt(name)));
      }
      seen[i] = {.samples = seen[i].samples + 1, .last_line = lines.position().number};
      SampleParser{lines, streams_[i], records[i]}.parse(values);
    });
    if (!first_line) return false;
    for (size_t i = 0; i < streams_.size(); ++i) {
      check_length(i, seen, lines, *first_line);
      records[i].end_record(seen[i].samples);
    }
    return true;
  }

 private:
  struct Seen {
    int64_t samples = 0;
    int64_t last_line = 0;
  };

  void check_length(size_t i, const std::vector<Seen>& seen, const Lines& lines, int64_t first_line) const {
    if (seen[i].samples == 0) {
      lines.reject_at(first_line, text("the sequence that starts here has no stream {}", excerpt(streams_[i].name)));
    }
    for (size_t j = 0; j < i; ++j) {
      if (streams_[j].axis != streams_[i].axis || seen[j].samples == seen[i].samples) continue;
      lines.reject_at(first_line, text("the sequence from here to line {} has {} samples of {}, but {} of {}",
                                       std::max(seen[i].last_line, seen[j].last_line), seen[j].samples,
                                       excerpt(streams_[j].name), seen[i].samples, excerpt(streams_[i].name)));
    }
  }

  std::vector<TextStream> streams_;
  bool by_ids_;
};

void check_streams(const std::vector<TextStream>& streams) {
  if (streams.empty()) fail("a CTF reader needs at least one stream");
  for (const TextStream& stream : streams) {
    if (stream.width < 1 || stream.width > max_width) {
      fail("stream {}: expected a width of 1 to {}, but got {}", excerpt(stream.name), max_width, stream.width);
    }
    if (std::ranges::count(streams, stream.name, &TextStream::name) > 1) {
      fail("two streams are named {}", excerpt(stream.name));
    }
  }
}

void note_index(std::string_view word, StreamSurvey& stream) {
  const double index = std::clamp(parse_value(word).value_or(0), 0.0, static_cast<double>(max_width));
  stream.indices = std::max(stream.indices, static_cast<int64_t>(index) + 1);
}

void note_sample(std::string_view values, StreamSurvey& stream) {
  ++stream.samples;
  if (stream.dense_width == 0 && values.find(':') != absent) stream.is_sparse = true;
  if (stream.dense_width > 1) return;
  int64_t count = 0;
  for (; !values.empty(); ++count) {
    const std::string_view word = take_word(values);
    const size_t colon = word.find(':');
    note_index(word.substr(0, colon), stream);
    if (colon != absent && parse_value(word.substr(colon + 1)).value_or(1) != 1) stream.is_one_hot = false;
  }
  if (count != 1) stream.is_one_hot = false;
  if (!stream.is_sparse && stream.dense_width == 0) stream.dense_width = count;
}

}  // namespace

Corpus ctf_corpus(const std::filesystem::path& path, std::vector<TextStream> streams, int64_t window_bytes) {
  check_streams(streams);
  const SequenceParser parser(streams, has_ids(path));
  return text_corpus(path, std::move(streams), parser, window_bytes);
}

Reader ctf_reader(const std::filesystem::path& path, std::vector<TextStream> streams,
                  const SequenceBatchOptions& options) {
  return corpus_reader(ctf_corpus(path, std::move(streams), options.window_bytes), options);
}

bool looks_like_ctf(std::string_view line) {
  const size_t bar = line.find_first_not_of("0123456789 \t");
  return bar != absent && bar + 1 < line.size() && line[bar] == '|' && line[bar + 1] != ' ' && line[bar + 1] != '\t';
}

void CtfSurvey::add(const std::filesystem::path& path) {
  const bool by_ids = has_ids(path);
  Lines lines(path);
  const auto note = [&](std::string_view name, std::string_view values) {
    auto stream = std::ranges::find(streams, name, &StreamSurvey::name);
    if (stream == streams.end()) {
      if (streams.size() == max_streams) lines.reject(text("there are more than {} streams", max_streams));
      stream = streams.insert(stream, StreamSurvey{.name = std::string(name)});
    }
    note_sample(values, *stream);
  };
  const int64_t before = sequences;
  while (visit_sequence(lines, by_ids, note)) ++sequences;
  if (sequences == before) fail("{} holds no samples", path);
}

}  // namespace weft
