#pragma once

// Internal: the elements of a file's tensors, which are in a message or in another file.

#include "weft/serialization/mapped_file.h"
#include "weft/serialization/onnx/definitions.h"

namespace weft::onnx_import {

// The files of external data in and below a model's folder, each mapped once.
class DataFolder {
 public:
  explicit DataFolder(std::filesystem::path model) : model_(std::move(model)) {}

  // A location that leads out of the folder, by its spelling or through a link, is an error.
  const MappedFile& file(const std::string& location);

 private:
  std::filesystem::path model_;
  std::map<std::string, MappedFile> files_;
};

// As the file has it: nothing is checked yet.
struct TensorRecord {
  std::string name;
  int64_t element_type = 0;
  Shape shape;
  std::string_view bytes;
  std::shared_ptr<const void> owner;     // Of the bytes.
  std::vector<int64_t> narrow_elements;  // Those that the file keeps in a wider field.
  std::shared_ptr<DataFolder> folder;    // Set if the data is external.
  std::map<std::string, std::string> external;
};

TensorDef lazy_tensor(TensorRecord record);
TensorDef lazy_sparse_tensor(const TensorDef& values, const TensorDef& indices, const Shape& shape);

}  // namespace weft::onnx_import
