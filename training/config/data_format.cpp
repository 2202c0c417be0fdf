#include "weft/training/config/data_format.h"

#include "weft/tensor/text.h"
#include "weft/training/config/registered.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

constexpr std::string_view labels_key = "labels";

}  // namespace

std::vector<DataFormat> data_formats() {
  std::vector<DataFormat> formats = registered_formats();
  // Arrays recognize anything, so they come last.
  formats.insert(formats.end(), {image_format(), ctf_format(), conll_format(), csv_format(), array_format()});
  return formats;
}

std::vector<std::string> label_names(const Metadata& metadata) {
  auto entry = metadata.find(labels_key);
  if (entry == metadata.end()) entry = metadata.find("tags");
  if (entry == metadata.end()) return {};
  return parts_of(entry->second, '\n');
}

void set_label_names(Metadata& metadata, const std::vector<std::string>& names) {
  metadata[std::string(labels_key)] = joined_lines(names, "the label");
}

Metadata without_labels(Metadata metadata) {
  std::erase_if(metadata, [](const auto& entry) {
    return entry.first == labels_key || entry.first == "tags" || entry.first.ends_with(".label");
  });
  return metadata;
}

std::filesystem::path path_of(const Setting& split, const Setting& data) {
  if (!split || (split.is_table() && !split["path"])) return {};
  try {
    return (split.is_table() ? split["path"] : split).existing_path();
  } catch (const SettingError& error) {
    if (!data["source"]) throw;
    throw SettingError(text("{}; {}", error.what(), data["source"].string()));
  }
}

int64_t least_vocabulary(const Setting& data) { return data["vocabulary"].integer_or(0, 1, int64_t{1} << 31); }

}  // namespace weft
