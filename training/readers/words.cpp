#include "weft/training/readers/words.h"

#include <algorithm>

#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr size_t longest_excerpt = 40;

bool is_blank(char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; }

}  // namespace

std::string lowered(std::string_view words) {
  std::string result(words);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string_view trimmed(std::string_view words) {
  while (!words.empty() && is_blank(words.front())) words.remove_prefix(1);
  while (!words.empty() && is_blank(words.back())) words.remove_suffix(1);
  return words;
}

std::string_view take_word(std::string_view& words) {
  words = trimmed(words);
  const std::string_view word(words.begin(), std::ranges::find_if(words, is_blank));
  words = trimmed(words.substr(word.size()));
  return word;
}

std::string excerpt(std::string_view words) {
  return text("{:?}{}", words.substr(0, longest_excerpt), words.size() > longest_excerpt ? "..." : "");
}

std::vector<std::string> parts_of(std::string_view words, char separator) {
  std::vector<std::string> parts;
  while (!words.empty()) {
    const std::string& part = parts.emplace_back(words.substr(0, words.find(separator)));
    words.remove_prefix(std::min(part.size() + 1, words.size()));
  }
  return parts;
}

std::string joined_lines(const std::vector<std::string>& entries, std::string_view role) {
  std::string lines;
  for (const std::string& entry : entries) {
    if (entry.find('\n') != std::string::npos) fail("{} {} has a line break", role, excerpt(entry));
    lines += entry + '\n';
  }
  return lines;
}

}  // namespace weft
