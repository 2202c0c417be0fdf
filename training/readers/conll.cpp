#include "weft/training/readers/conll.h"

#include <algorithm>
#include <memory>
#include <set>
#include <unordered_map>
#include <utility>

#include "weft/tensor/text.h"
#include "weft/training/readers/format_signs.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

constexpr size_t absent = std::string_view::npos;
constexpr int64_t universal_columns = 10;
constexpr int64_t form_column = 2;
constexpr int64_t upos_column = 4;

using Indices = std::unordered_map<std::string, int64_t>;
using Cells = std::vector<std::string_view>;

Cells cells_of(std::string_view line, bool by_tabs) {
  Cells cells;
  while (!by_tabs && !line.empty()) cells.push_back(take_word(line));
  for (size_t tab = 0; by_tabs && tab != absent; line.remove_prefix(tab + 1)) {
    tab = line.find('\t');
    cells.push_back(trimmed(line.substr(0, tab)));
  }
  return cells;
}

bool is_break(std::string_view line) { return line.empty() || line.starts_with("-DOCSTART-"); }

// "3-4" is a multiword range, and "3.1" an empty node.
bool is_extra_id(std::string_view id) {
  const size_t mark = id.find_first_of("-.");
  return mark != absent && parse_number<uint32_t>(id.substr(0, mark)) && parse_number<uint32_t>(id.substr(mark + 1));
}

// How a file is laid out, as its first token shows.
class Dialect {
 public:
  Dialect(const std::filesystem::path& path, const ConllColumns& columns, bool has_tags = true) {
    Lines lines(path);
    while (!lines.at_end() && (is_break(lines.line()) || lines.line().starts_with('#'))) lines.advance();
    if (lines.at_end()) fail("{} holds no samples", path);
    const Cells cells = cells_of(lines.line(), lines.line().find('\t') != absent);
    is_universal_ = extension_of(path) == ".conllu" ||
                    (std::ssize(cells) == universal_columns && (cells[0] == "1" || is_extra_id(cells[0])));
    by_tabs_ = is_universal_ || lines.line().find('\t') != absent;
    count_ = is_universal_ ? universal_columns : std::ssize(cells);
    word_ = columns.word.value_or(is_universal_ ? form_column : 1);
    tag_ = has_tags ? columns.tag.value_or(is_universal_ ? upos_column : count_) : word_;
    if (has_tags && count_ < 2) lines.reject(text("expected a word and a tag, but got only {}", excerpt(lines.line())));
    if (std::min(word_, tag_) < 1 || std::max(word_, tag_) > count_) {
      lines.reject(
          text("there are the columns 1 to {}, but the word is to be in {} and the tag in {}", count_, word_, tag_));
    }
  }

  // Calls `visit(word, tag)` for each token of the next sentence and moves past it. Gives its length, or 0 at the end.
  template <class Visit>
  int64_t visit_sentence(Lines& lines, const Visit& visit) const {
    int64_t length = 0;
    for (; !lines.at_end() && (length == 0 || !is_break(lines.line())); lines.advance()) {
      if (is_break(lines.line()) || is_comment(lines.line())) continue;
      const Cells cells = checked_cells(lines);
      if (is_universal_ && is_extra_id(cells[0])) continue;
      check_token(lines, cells, ++length);
      visit(cells[word_ - 1], cells[tag_ - 1]);
    }
    return length;
  }

 private:
  // Outside CoNLL-U, "#" can be a word too.
  bool is_comment(std::string_view line) const {
    if (is_universal_) return line.starts_with('#');
    if (line != "#" && !line.starts_with("# ")) return false;
    return line.find(" = ") != absent || std::ssize(cells_of(line, by_tabs_)) != count_;
  }

  Cells checked_cells(const Lines& lines) const {
    Cells cells = cells_of(lines.line(), by_tabs_);
    if (std::ssize(cells) != count_) {
      lines.reject(text("expected {} columns with {} between them, but got {}", count_, by_tabs_ ? "tabs" : "spaces",
                        cells.size()));
    }
    return cells;
  }

  void check_token(const Lines& lines, const Cells& cells, int64_t number) const {
    if (is_universal_ && parse_number<int64_t>(cells[0]) != number) {
      lines.reject(text("expected the id {}, but got {}; a blank line ends a sentence", number, excerpt(cells[0])));
    }
    if (cells[word_ - 1].empty()) lines.reject(text("column {} has no word", word_));
    if (cells[tag_ - 1].empty() || (is_universal_ && tag_ == upos_column && cells[tag_ - 1] == "_")) {
      lines.reject(text("column {} has no tag", tag_));
    }
  }

  bool is_universal_ = false;
  bool by_tabs_ = false;
  int64_t count_ = 0;  // Of the columns.
  int64_t word_ = 0;
  int64_t tag_ = 0;
};

Indices indices_of(const std::vector<std::string>& names) {
  Indices indices;
  for (size_t i = 0; i < names.size(); ++i) indices.emplace(names[i], static_cast<int64_t>(i));
  return indices;
}

struct WordIndices {
  explicit WordIndices(const Vocabulary& vocabulary)
      : indices(indices_of(vocabulary.words)), lowercase(vocabulary.lowercase) {
    if (vocabulary.words.empty()) fail("a vocabulary needs at least its first word, which stands for unknown ones");
  }

  int64_t of(std::string_view word) const {
    const auto known = indices.find(lowercase ? lowered(word) : std::string(word));
    return known == indices.end() ? 0 : known->second;
  }

  Indices indices;
  bool lowercase;
};

TextStream word_stream(const Vocabulary& vocabulary) {
  return {"word", SampleFormat::integer, std::ssize(vocabulary.words)};
}

struct SentenceParser {
  Dialect dialect;
  WordIndices words;
  Indices tags;

  bool operator()(Lines& lines, Records& records) const {
    const int64_t length = dialect.visit_sentence(lines, [&](std::string_view word, std::string_view tag) {
      const auto known_tag = tags.find(std::string(tag));
      if (known_tag == tags.end())
        lines.reject(text("the tag {} is none of the {} known ones", excerpt(tag), tags.size()));
      records[0].indices.push_back(words.of(word));
      records[1].indices.push_back(known_tag->second);
    });
    if (length == 0) return false;
    for (Column& column : records) column.end_record(length);
    return true;
  }
};

}  // namespace

Metadata to_metadata(const Vocabulary& vocabulary) {
  constexpr std::string_view role = "the vocabulary's entry";
  return {{"words", joined_lines(vocabulary.words, role)},
          {"tags", joined_lines(vocabulary.tags, role)},
          {"lowercase", text("{}", vocabulary.lowercase)}};
}

Vocabulary vocabulary_in(const Metadata& metadata) {
  const auto entry = [&](std::string_view key) -> const std::string& {
    const auto found = metadata.find(key);
    if (found == metadata.end()) fail("the model has no vocabulary: its metadata lacks \"{}\"", key);
    return found->second;
  };
  return {parts_of(entry("words"), '\n'), parts_of(entry("tags"), '\n'), entry("lowercase") == "true"};
}

Vocabulary conll_vocabulary(const std::filesystem::path& path, const VocabularyOptions& options) {
  const Dialect dialect(path, options.columns);
  Indices counts;
  std::set<std::string> tags;
  const auto count = [&](std::string_view word, std::string_view tag) {
    ++counts[options.lowercase ? lowered(word) : std::string(word)];
    tags.emplace(tag);
  };
  for (Lines lines(path); !lines.at_end();) dialect.visit_sentence(lines, count);

  Vocabulary vocabulary = {.words = {"<unk>"}, .tags = {tags.begin(), tags.end()}, .lowercase = options.lowercase};
  std::set<std::pair<int64_t, std::string>> by_rarity;
  for (const auto& [word, times] : counts) {
    if (times >= options.min_count && word != vocabulary.words.front()) by_rarity.emplace(-times, word);
  }
  for (const auto& [rarity, word] : by_rarity) vocabulary.words.push_back(word);
  return vocabulary;
}

Corpus conll_corpus(const std::filesystem::path& path, const Vocabulary& vocabulary, const ConllColumns& columns,
                    int64_t window_bytes) {
  return text_corpus(path, {word_stream(vocabulary), {"tag", SampleFormat::integer, std::ssize(vocabulary.tags)}},
                     SentenceParser{Dialect(path, columns), WordIndices(vocabulary), indices_of(vocabulary.tags)},
                     window_bytes);
}

Corpus untagged_conll_corpus(const std::filesystem::path& path, const Vocabulary& vocabulary, int64_t window_bytes) {
  const auto parse = [dialect = Dialect(path, {}, false), words = WordIndices(vocabulary)](Lines& lines,
                                                                                           Records& records) {
    const int64_t length = dialect.visit_sentence(
        lines, [&](std::string_view word, std::string_view /*tag*/) { records[0].indices.push_back(words.of(word)); });
    if (length > 0) records[0].end_record(length);
    return length > 0;
  };
  return text_corpus(path, {word_stream(vocabulary)}, parse, window_bytes);
}

Corpus sentence_corpus(const std::filesystem::path& path, const Vocabulary& vocabulary, int64_t window_bytes) {
  const auto parse = [words = WordIndices(vocabulary)](Lines& lines, Records& records) {
    int64_t length = 0;
    for (; length == 0 && !lines.at_end(); lines.advance()) {
      for (std::string_view rest = lines.line(); !rest.empty(); ++length) {
        records[0].indices.push_back(words.of(take_word(rest)));
      }
    }
    if (length > 0) records[0].end_record(length);
    return length > 0;
  };
  return text_corpus(path, {word_stream(vocabulary)}, parse, window_bytes);
}

Reader conll_reader(const std::filesystem::path& path, const Vocabulary& vocabulary, const ConllColumns& columns,
                    const SequenceBatchOptions& options) {
  return corpus_reader(conll_corpus(path, vocabulary, columns, options.window_bytes), options);
}

}  // namespace weft
