#include "weft/training/config/labels_file.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <string_view>

namespace weft {
namespace {

constexpr std::array label_words = {"labels", "label", "targets", "target", "y"};
constexpr std::array input_words = {"images", "image", "inputs", "input", "features", "data", "x"};
constexpr std::array format_words = {"npy", "gz", "ubyte", "idx", "idx1", "idx2", "idx3", "idx4", "idx5"};

// A file's name in lower case, without the words that say what it holds and in which format.
struct Subject {
  explicit Subject(const std::filesystem::path& path) {
    std::string word;
    for (const char letter : path.filename().string() + ".") {
      if (std::string_view("-_. ").find(letter) == std::string_view::npos) {
        word += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      } else if (!word.empty()) {
        add(word);
        word.clear();
      }
    }
  }

  void add(const std::string& word) {
    const auto is_among = [&](const auto& list) { return std::ranges::find(list, word) != list.end(); };
    if (is_among(label_words)) {
      says_labels = true;
    } else if (!is_among(input_words) && !is_among(format_words)) {
      words.push_back(word);
    }
  }

  std::vector<std::string> words;
  bool says_labels = false;
};

}  // namespace

std::vector<std::filesystem::path> labels_files_beside(const std::filesystem::path& inputs) {
  const Subject subject(inputs);
  std::vector<std::filesystem::path> found;
  std::error_code error;  // A folder that cannot be listed shows no labels.
  for (const auto& entry : std::filesystem::directory_iterator("." / inputs.parent_path(), error)) {
    const std::filesystem::path name = entry.path().filename();
    if (name == inputs.filename() || name.string().starts_with('.')) continue;
    const Subject other(name);
    if (other.says_labels && other.words == subject.words) found.push_back(inputs.parent_path() / name);
  }
  const auto is_unlike = [&](const std::filesystem::path& path) { return path.extension() != inputs.extension(); };
  if (!std::ranges::all_of(found, is_unlike)) std::erase_if(found, is_unlike);
  std::ranges::sort(found);
  return found;
}

}  // namespace weft
