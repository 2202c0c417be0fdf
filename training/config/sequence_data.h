#pragma once

// Internal: the data of a config that comes as records: CTF, CoNLL and generated strings.

#include "weft/training/config/data_format.h"
#include "weft/training/readers/records.h"

namespace weft {

// Two streams: the input, then the labels.
struct LabelledCorpus {
  Corpus corpus;
  Metadata metadata;
};

// `other_files` are those of the other splits, when the model is still to be made, so that it gets room for their
// classes too.
LabelledCorpus open_ctf(const DataRequest& request, const std::vector<Setting>& other_files, int64_t window_bytes);
LabelledCorpus generate_strings(const Setting& table, uint64_t seed);

}  // namespace weft
