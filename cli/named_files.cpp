#include "weft/cli/named_files.h"

#include <algorithm>

#include "weft/tensor/text.h"

namespace weft::cli {
namespace {

using Names = std::vector<std::string>;

// Names and paths may hold '=' themselves, so the longest name that fits decides.
std::optional<size_t> named_by(const std::string& argument, const Names& names) {
  std::optional<size_t> best;
  for (size_t i = 0; i < names.size(); ++i) {
    if (argument.starts_with(names[i] + "=") && (!best || names[i].size() > names[*best].size())) best = i;
  }
  return best;
}

void check_is_path(const std::string& argument, const Names& names, std::string_view role) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos) return;
  const std::filesystem::path path = argument;
  const bool is_in_folder = path.has_parent_path() && std::filesystem::exists(path.parent_path());
  if (is_in_folder || std::filesystem::exists(path)) return;
  fail("the model has no {} \"{}\"; it has {}", role, argument.substr(0, equals), names);
}

}  // namespace

std::vector<std::optional<std::filesystem::path>> match_files(const Variables& variables,
                                                              const std::vector<std::string>& arguments,
                                                              std::string_view role) {
  Names names;
  for (const Variable& variable : variables) names.push_back(variable.name());
  return match_files(names, arguments, role);
}

std::vector<std::optional<std::filesystem::path>> match_files(const Names& names,
                                                              const std::vector<std::string>& arguments,
                                                              std::string_view role) {
  if (arguments.size() > names.size()) fail("got {} files for the model's {}s {}", arguments.size(), role, names);

  std::vector<std::optional<std::filesystem::path>> files(names.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    if (const std::optional<size_t> index = named_by(argument, names)) {
      if (files[*index]) fail("the {} \"{}\" is given twice", role, names[*index]);
      files[*index] = argument.substr(names[*index].size() + 1);
    } else {
      check_is_path(argument, names, role);
      unnamed.push_back(argument);
    }
  }
  for (const std::string& argument : unnamed) *std::ranges::find_if(files, std::logical_not()) = argument;
  return files;
}

}  // namespace weft::cli
