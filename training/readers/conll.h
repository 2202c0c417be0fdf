#pragma once

// Internal: text with a token a line.

#include "weft/training/readers/records.h"

namespace weft {

Corpus conll_corpus(const std::filesystem::path& path, const Vocabulary& vocabulary, const ConllColumns& columns,
                    int64_t window_bytes);

// With A to Z lowered.
std::string lowered(std::string_view word);

}  // namespace weft
