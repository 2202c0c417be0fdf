// Turns a TOML file and overrides into settings. No other file includes toml++, which is slow to compile.

#include <algorithm>
#include <utility>

#include "weft/serialization/mapped_file.h"
#include "weft/tensor/text.h"
#include "weft/training/config/setting_tree.h"
#include "weft/training/config/toml_library.h"

namespace weft {
namespace {

// toml++ recurses on dotted keys without a limit, so the size must bound their depth.
constexpr size_t max_config_bytes = size_t{64} << 10;
constexpr int max_depth = 64;

// Where values were written.
struct Source {
  std::string name;
  std::filesystem::path folder;
  bool has_lines = false;

  SettingNode node_at(std::string key, const toml::source_region& region = {}) const {
    const bool has_line = has_lines && region.begin.line > 0;
    return {
        .key = std::move(key), .origin = has_line ? text("{}:{}", name, region.begin.line) : name, .folder = folder};
  }
};

SettingNode convert(const toml::node& value, std::string key, const Source& source, int depth = 0) {
  SettingNode node = source.node_at(std::move(key), depth > 0 ? value.source() : toml::source_region{});
  if (depth > max_depth) fail("{}: values are nested more than {} deep", node.origin, max_depth);
  if (const toml::table* table = value.as_table()) {
    for (const auto& [name, entry] : *table) {
      node.children.push_back(convert(entry, std::string(name.str()), source, depth + 1));
    }
  } else if (const toml::array* list = value.as_array()) {
    node.value = SettingNode::List{};
    for (const toml::node& item : *list) {
      node.children.push_back(convert(item, std::to_string(node.children.size()), source, depth + 1));
    }
  } else if (const auto* string = value.as_string()) {
    node.value = string->get();
  } else if (const auto* integer = value.as_integer()) {
    node.value = integer->get();
  } else if (const auto* real = value.as_floating_point()) {
    node.value = real->get();
  } else if (const auto* flag = value.as_boolean()) {
    node.value = flag->get();
  } else {
    node.value = SettingNode::Date{};
  }
  return node;
}

void check_size(std::string_view bytes, std::string_view name) {
  if (bytes.size() > max_config_bytes) {
    fail("{} has {} bytes, but a config may have {} at most", name, bytes.size(), max_config_bytes);
  }
}

SettingNode parse_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  check_size(file.bytes(), path.string());
  try {
    return convert(toml::parse(file.bytes()), "",
                   {.name = path.string(), .folder = path.parent_path(), .has_lines = true});
  } catch (const toml::parse_error& error) {
    fail("{}:{}: this is not valid TOML: {}", path, error.source().begin.line, error.description());
  }
}

// What is not a TOML value is a string, so that paths and names need no quotes.
SettingNode parse_value(const std::string& typed, const Source& source) {
  check_size(typed, "a value of --set");
  SettingNode node = source.node_at("");
  try {
    node = convert(toml::parse("value = " + typed).at("value"), "", source);
  } catch (const toml::parse_error& error) {
    const bool is_bracketed =
        (typed.starts_with('{') && typed.ends_with('}')) || (typed.starts_with('[') && typed.ends_with(']'));
    if (is_bracketed) fail("{}: this is not a valid TOML list or table: {}", source.name, error.description());
    node.value = typed;
  }
  node.typed = typed;
  return node;
}

// A string is short for the table `{path = ...}`, so `data.train.labels` can be set beside a plain `data.train`.
void expand_path(SettingNode& node) {
  SettingNode path = node;
  path.key = "path";
  node.value = SettingNode::Table{};
  node.children = {std::move(path)};
}

SettingNode& entry_of(SettingNode& parent, const std::string& key, const Source& source) {
  if (key.empty()) fail("{}: the key has an empty part", source.name);
  if (std::holds_alternative<std::string>(parent.value)) expand_path(parent);
  const auto entry = std::ranges::find(parent.children, key, &SettingNode::key);
  if (entry != parent.children.end()) return *entry;
  if (std::holds_alternative<SettingNode::List>(parent.value)) {
    fail("{}: \"{}\" has {} items, numbered from 0, and none is \"{}\"", source.name, parent.key,
         parent.children.size(), key);
  }
  if (!std::holds_alternative<SettingNode::Table>(parent.value))
    fail("{}: \"{}\" is not a table", source.name, parent.key);
  return parent.children.emplace_back(source.node_at(key));
}

void apply_override(SettingNode& root, const std::string& assignment, const Source& source) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) fail("{}: expected KEY=VALUE", source.name);
  const std::string key = assignment.substr(0, equals);
  if (std::ranges::count(key, '.') > max_depth) fail("{}: the key has more than {} parts", source.name, max_depth);

  SettingNode* target = &root;
  for (size_t begin = 0, end = 0; begin <= key.size(); begin = end + 1) {
    end = std::min(key.find('.', begin), key.size());
    target = &entry_of(*target, key.substr(begin, end - begin), source);
  }
  SettingNode value = parse_value(assignment.substr(equals + 1), source);
  value.key = target->key;
  *target = std::move(value);
}

}  // namespace

Setting read_settings(const std::filesystem::path& path, const std::vector<std::string>& overrides) {
  SettingNode root = parse_file(path);
  for (const std::string& assignment : overrides) apply_override(root, assignment, {.name = "--set " + assignment});
  return Setting(std::move(root));
}

Setting settings_from(const std::vector<std::string>& assignments) {
  SettingNode root = {.origin = "the settings"};
  for (const std::string& assignment : assignments) apply_override(root, assignment, {.name = assignment});
  return Setting(std::move(root));
}

}  // namespace weft
