#pragma once

// Internal: the data of a config that comes as records: CTF, CoNLL and generated strings.

#include "weft/training/config/dataset.h"
#include "weft/training/readers/records.h"

namespace weft {

// Two streams: the input, then the labels.
struct LabelledCorpus {
  Corpus corpus;
  Metadata metadata;
};

struct CorpusRequest {
  const Config& config;
  Setting data;
  Split split = Split::train;
  std::filesystem::path path;
  // The test file, when the model is still to be made, so that it gets room for that file's classes too.
  std::optional<std::filesystem::path> other_path;
  const std::optional<Metadata>& model;
  int64_t window_bytes = 0;
};

LabelledCorpus open_ctf(const CorpusRequest& request);
LabelledCorpus generate_strings(const Setting& table, uint64_t seed);

// Nothing if that split is arrays. The arguments are those of `open_dataset`.
std::optional<Dataset> open_sequence_dataset(const Config& config, Split split, const std::optional<Metadata>& model);

}  // namespace weft
