#pragma once

// Internal: Dims in a .weft file, which refer to its table of symbols.

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "weft/graph/symbol.h"
#include "weft/model.pb.h"

namespace weft {

class DimWriter {
 public:
  // Adds symbols to `model` as they are first met.
  explicit DimWriter(proto::Model& model) : model_(model) {}

  proto::Dim write(const Dim& dim);

 private:
  void number_open_symbols(const Dim& dim);
  proto::Dim encode(const Dim& dim);
  uint32_t index_of(const Symbol& symbol);

  proto::Model& model_;
  // An open symbol's name counts all those that the process has made. Named after their place in this file instead,
  // they sort the same way in every process.
  Bindings open_symbols_;
  std::unordered_map<std::string, uint32_t> indices_;
};

class DimReader {
 public:
  // Each open symbol of the file becomes a new one.
  explicit DimReader(const proto::Model& model);

  Dim read(const proto::Dim& dim) const;

 private:
  Dim decode(const proto::Symbol& symbol) const;

  std::vector<std::shared_ptr<const Symbol>> symbols_;
};

}  // namespace weft
