// NumPy's .npz: a ZIP archive with a .npy file for each array.

#include <deque>

#include "weft/serialization/arrays/formats.h"
#include "weft/serialization/arrays/npy_header.h"
#include "weft/serialization/file_errors.h"

namespace weft {
namespace {

constexpr std::string_view entry_suffix = ".npy";

}  // namespace

Model read_npz(const MappedFile& file, const LoadOptions& /*options*/) {
  NamedTensors tensors;
  for (const ZipEntry& entry : read_zip(file)) {
    if (entry.name.ends_with("data.pkl"))
      fail("it is a PyTorch pickle; export it as ONNX, or its weights as safetensors");
    if (!entry.name.ends_with(entry_suffix))
      fail("it is a ZIP archive but no .npz: \"{}\" is no .npy file", entry.name);
    const Tensor array = naming_file("use", entry.name, [&] { return read_npy(entry.contents); });
    const std::string name = entry.name.substr(0, entry.name.size() - entry_suffix.size());
    if (!tensors.emplace(name, array).second) fail("it has two arrays named \"{}\"", name);
  }
  return {function_of(tensors), {}};
}

void write_npz(const Model& model, const std::filesystem::path& path) {
  std::deque<std::pair<std::string, Tensor>> arrays;  // The header and the elements that each entry views.
  std::vector<ZipParts> entries;
  naming_file("write", path, [&] {
    for (const auto& [name, tensor] : weights_of(model.function)) {
      const Tensor elements = npy_elements(tensor);
      const auto& array = arrays.emplace_back(make_npy_header(elements.dtype(), elements.shape()), elements);
      entries.push_back({name + std::string(entry_suffix), {array.first, bytes_of(array.second)}});
    }
  });
  write_zip(entries, path);
}

}  // namespace weft
