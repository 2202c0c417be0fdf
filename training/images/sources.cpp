// The three kinds of ImageSet.

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <fstream>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "weft/serialization/file_errors.h"
#include "weft/serialization/paths.h"
#include "weft/training/images/checks.h"
#include "weft/training/images/image_set.h"
#include "weft/training/images/record_file.h"
#include "weft/training/readers/format_signs.h"
#include "weft/training/readers/lines.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 5> extensions = {".jpg", ".jpeg", ".png", ".jpe", ".jfif"};
constexpr std::string_view separators = "\t,; ";
constexpr int64_t max_file_bytes = int64_t{1} << 31;
// One image with many labels widens the rows of all.
constexpr int64_t max_labels = int64_t{1} << 30;

class LabelRows {
 public:
  void add(const std::vector<float>& row) {
    values_.insert(values_.end(), row.begin(), row.end());
    counts_.push_back(std::ssize(row));
  }

  Tensor padded(const fs::path& source) const {
    if (counts_.empty()) fail("{} has no images", source);
    const Shape shape = {std::ssize(counts_), std::ranges::max(counts_)};
    if (element_count(shape) > max_labels)
      fail("{} has labels of shape {}, over the limit of {}", source, shape, max_labels);
    Tensor labels = Tensor::full(f32, shape, -1);
    const float* from = values_.data();
    for (int64_t row = 0; row < shape[0]; from += counts_[row++]) {
      std::copy_n(from, counts_[row], labels.data<float>() + row * shape[1]);
    }
    return labels;
  }

 private:
  std::vector<float> values_;
  std::vector<int64_t> counts_;
};

bool names_image(std::string_view name) {
  return std::ranges::count(extensions, lowered(name.substr(std::min(name.rfind('.'), name.size())))) > 0;
}

bool is_hidden(const fs::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

std::string file_contents(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) fail("{}", error.message());
  if (size > max_file_bytes) fail("its {} bytes are over the limit of {}", size, max_file_bytes);
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) fail("it cannot be opened");
  return bytes;
}

ImageSet of_files(Tensor labels, std::vector<std::string> class_names, const fs::path& root,
                  std::vector<std::string> files) {
  const auto path_of = [root, all = std::make_shared<const std::vector<std::string>>(std::move(files))](int64_t index) {
    return (root / all->at(index)).string();
  };
  return {std::move(labels), std::move(class_names), [path_of](int64_t index) { return file_contents(path_of(index)); },
          path_of};
}

std::vector<std::string> class_folders(const fs::path& root) {
  std::vector<std::string> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
    if (entry.is_directory() && !is_hidden(entry.path())) folders.push_back(entry.path().filename().string());
  }
  std::ranges::sort(folders);
  const auto value_of = [](const std::string& name) { return parse_number<int64_t>(name); };
  if (std::ranges::all_of(folders, [&](const std::string& name) { return value_of(name).has_value(); })) {
    std::ranges::stable_sort(folders, {}, value_of);
  }
  return folders;
}

bool are_splits(const std::vector<std::string>& folders) {
  const std::set<std::string> splits = {"train", "training", "test", "testing", "val", "valid", "validation"};
  return std::ranges::all_of(folders, [&](const std::string& name) { return splits.contains(lowered(name)); });
}

// Paths from `root`, sorted; and the number of images in other formats.
std::pair<std::vector<std::string>, int64_t> images_under(const fs::path& root, const std::string& folder) {
  constexpr std::array<std::string_view, 7> others = {".avif", ".bmp", ".gif", ".heic", ".tif", ".tiff", ".webp"};
  std::vector<std::string> files;
  int64_t foreign = 0;
  for (fs::recursive_directory_iterator entry(root / folder), end; entry != end; ++entry) {
    if (is_hidden(entry->path())) {
      entry.disable_recursion_pending();
    } else if (names_image(entry->path().filename().string()) && !entry->is_directory()) {
      files.push_back(entry->path().lexically_relative(root).string());
    } else {
      foreign += std::ranges::count(others, extension_of(entry->path()));
    }
  }
  std::ranges::sort(files);
  return {std::move(files), foreign};
}

struct ListEntry {
  std::string file;
  std::vector<std::string> labels;
};

std::string unquoted(std::string_view field) {
  field = trimmed(field);
  const bool is_quoted = field.size() > 1 && field.starts_with('"') && field.ends_with('"');
  return std::string(is_quoted ? field.substr(1, field.size() - 2) : field);
}

std::vector<std::string> fields_of(std::string_view line, char separator) {
  std::vector<std::string> fields;
  for (bool is_quoted = false; const char letter : std::string(line) + separator) {
    if (fields.empty() || (letter == separator && !is_quoted)) fields.emplace_back();
    if (letter == '"') is_quoted = !is_quoted;
    if (letter != separator || is_quoted) fields.back() += letter;
  }
  for (std::string& field : fields) field = unquoted(field);
  std::erase(fields, "");
  return fields;
}

// Paths may hold spaces and commas, so the path is found first, and what stands beside it is the separator.
std::optional<ListEntry> parse_entry(std::string_view line, bool has_id) {
  if (const size_t tab = line.rfind('\t');
      tab != std::string_view::npos && names_image(unquoted(line.substr(tab + 1)))) {
    ListEntry entry = {unquoted(line.substr(tab + 1)), fields_of(line.substr(0, tab), '\t')};
    if (has_id && !entry.labels.empty()) entry.labels.erase(entry.labels.begin());
    return entry;
  }
  for (const char separator : {',', ';'}) {
    const std::vector<std::string> fields = fields_of(line, separator);
    if (fields.size() == 2 && names_image(fields[1]) && !names_image(fields[0]))
      return ListEntry{fields[1], {fields[0]}};
  }
  for (size_t end = 1; end <= std::min<size_t>(line.size(), PATH_MAX); ++end) {
    if (end < line.size() && separators.find(line[end]) == std::string_view::npos) continue;
    if (!names_image(unquoted(line.substr(0, end)))) continue;
    const std::string_view rest = line.substr(end);
    const size_t mark = std::min(rest.find_first_not_of(' '), rest.size());
    const bool is_marked = mark < rest.size() && separators.find(rest[mark]) != std::string_view::npos;
    return ListEntry{unquoted(line.substr(0, end)), fields_of(rest, is_marked ? rest[mark] : ' ')};
  }
  return std::nullopt;
}

bool is_blank(std::string_view line) { return line.find_first_not_of(separators) == std::string_view::npos; }

// Nothing unless all are finite numbers.
std::optional<std::vector<float>> numbers_of(const std::vector<std::string>& words) {
  std::vector<float> numbers;
  for (std::string word : words) {
    std::ranges::replace(word, ',', '.');  // A comma that separates nothing is a decimal one.
    numbers.push_back(parse_number<float>(word).value_or(NAN));
    if (!std::isfinite(numbers.back())) return std::nullopt;
  }
  return numbers;
}

// A first line without an image is a header.
std::vector<ListEntry> read_entries(const fs::path& path) {
  std::vector<ListEntry> entries;
  bool is_first = true;
  for (Lines lines(path); !lines.at_end(); lines.advance()) {
    if (is_blank(lines.line()) || lines.line().starts_with("# ")) continue;
    std::optional<ListEntry> entry = parse_entry(lines.line(), extension_of(path) == ".lst");
    if (std::exchange(is_first, false) && !entry) continue;
    if (!entry || entry->labels.empty()) {
      lines.reject(text("expected a .jpg or .png file and its label, but got {}", excerpt(lines.line())));
    }
    if (entry->labels.size() > 1 && !numbers_of(entry->labels)) {
      lines.reject(text("expected one class name or else numbers, but got {}", entry->labels));
    }
    std::ranges::replace(entry->file, '\\', '/');
    entries.push_back(std::move(*entry));
  }
  return entries;
}

// A list may have a million files, so each folder is resolved once, and a file only if it is a link.
void expect_within(const fs::path& root, const std::vector<std::string>& files) {
  const fs::path limit = canonical(root.empty() ? "." : root);
  std::set<fs::path> checked;
  for (const std::string& file : files) {
    const fs::path path = limit / file;
    std::error_code ignored;  // Reading the image reports it.
    const fs::path doubtful = is_symlink(path, ignored) ? path : path.parent_path() / ".";
    if (!checked.insert(doubtful).second || is_within(limit, weakly_canonical(doubtful))) continue;
    fail("{} leads out of {}; if the list is to be trusted, set `allow_outside = true` beside its `path`",
         excerpt(file), limit);
  }
}

}  // namespace

ImageSet image_folder(const fs::path& path) {
  std::vector<std::string> class_names;
  std::vector<std::string> files;
  std::vector<std::string> notes;
  LabelRows labels;
  naming_file("read", path, [&] {
    for (const std::string& folder : class_folders(path)) {
      const auto [images, foreign] = images_under(path, folder);
      if (foreign > 0)
        notes.push_back(text("passing over {} images in {} that are not JPEG or PNG", foreign, path / folder));
      if (images.empty()) continue;
      for (size_t i = 0; i < images.size(); ++i) labels.add({static_cast<float>(class_names.size())});
      files.insert(files.end(), images.begin(), images.end());
      class_names.push_back(folder);
    }
    if (files.empty()) fail("expected a folder in it for each class, with .jpg or .png files");
    if (are_splits(class_names)) {
      fail("its folders {} are splits, not classes; name each of them, as in data.train and data.test", class_names);
    }
  });
  ImageSet images = of_files(labels.padded(path), std::move(class_names), path, std::move(files));
  images.notes = std::move(notes);
  return images;
}

ImageSet image_list(const fs::path& path, const fs::path& root, bool allow_outside) {
  std::vector<ListEntry> entries = read_entries(path);
  const bool has_names = std::ranges::any_of(entries, [](const ListEntry& entry) { return !numbers_of(entry.labels); });
  std::set<std::string> distinct;
  for (const ListEntry& entry : entries) {
    if (has_names && entry.labels.size() > 1)
      fail("{}: {} has several labels, but others have a class name", path, entry.file);
    if (has_names) distinct.insert(entry.labels[0]);
  }
  std::vector<std::string> names(distinct.begin(), distinct.end());
  std::vector<std::string> files;
  LabelRows labels;
  for (ListEntry& entry : entries) {
    const auto position = static_cast<float>(std::ranges::lower_bound(names, entry.labels[0]) - names.begin());
    labels.add(has_names ? std::vector{position} : *numbers_of(entry.labels));
    files.push_back(std::move(entry.file));
  }
  const fs::path folder = root.empty() ? path.parent_path() : root;
  if (!allow_outside) naming_file("use", path, [&] { expect_within(folder, files); });
  return of_files(labels.padded(path), std::move(names), folder, std::move(files));
}

bool is_image_list(const fs::path& path) {
  if (!is_regular_file(path)) return false;
  std::string start = first_bytes(path, 4096);
  if (start.find('\0') != std::string::npos) return false;
  // A table or a text may mention images too, but then they do not lie beside it.
  if (start.starts_with(byte_order_mark)) start.erase(0, byte_order_mark.size());
  for (std::string& line : parts_of(start, '\n')) {
    std::ranges::replace(line, '\\', '/');
    const std::optional<ListEntry> entry = parse_entry(trimmed(line), false);
    std::error_code ignored;
    if (entry && exists(path.parent_path() / entry->file, ignored)) return true;
  }
  return extension_of(path) == ".lst";
}

ImageSet image_records(const fs::path& path) {
  // A record starts with its number of labels, which follow a header of 24 bytes.
  constexpr size_t header_and_more = 25;
  const auto file = std::make_shared<const RecordFile>(path);
  auto records = std::make_shared<std::vector<int64_t>>();
  LabelRows labels;
  for (int64_t index = 0; index < file->size(); ++index) {
    std::string bytes = file->read(index, header_and_more);
    uint32_t count = 0;
    bytes.copy(reinterpret_cast<char*>(&count), sizeof(count));
    if (count > 0) bytes = file->read(index, header_and_more + count * sizeof(float));
    const LabelledRecord record =
        naming_file("read", text("record {} of {}", index, path), [&] { return unpack_record(bytes); });
    if (record.payload.empty()) continue;
    labels.add(record.labels);
    records->push_back(index);
  }
  return {.labels = labels.padded(path),
          .bytes_of = [=](int64_t index) { return std::string(unpack_record(file->read(records->at(index))).payload); },
          .origin_of = [=](int64_t index) { return text("record {} of {}", records->at(index), path); }};
}

}  // namespace weft
