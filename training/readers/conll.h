#pragma once

// Internal: text with a token a line.

#include "weft/training/readers/records.h"

namespace weft {

Corpus conll_corpus(const std::filesystem::path& path, const Vocabulary& vocabulary, const ConllColumns& columns,
                    int64_t window_bytes);

// The stream "word" alone: of a CoNLL file, whose tags are passed over, and of a file with a sentence a line and blanks
// between its words.
Corpus untagged_conll_corpus(const std::filesystem::path& path, const Vocabulary& vocabulary, int64_t window_bytes);
Corpus sentence_corpus(const std::filesystem::path& path, const Vocabulary& vocabulary, int64_t window_bytes);

}  // namespace weft
