#include "weft/serialization/mxnet/symbol_file.h"

#include <cstdint>
#include <nlohmann/json.hpp>
#include <utility>

#include "weft/tensor/text.h"

namespace weft::mxnet {
namespace {

using Json = nlohmann::json;

// Versions are major * 10000 + minor * 100 + patch.
constexpr int64_t unstated_version = 800;

const Json& member(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  if (found == object.end()) fail("\"{}\" is missing", key);
  if (found->type() != type) {
    fail("expected \"{}\" to be of type {}, but got {}", key, Json(type).type_name(), found->type_name());
  }
  return *found;
}

// The graph's own attributes are pairs such as ["int", 10901].
int64_t graph_attribute(const Json& root, const char* key, int64_t fallback) {
  if (!root.contains("attrs") || !root["attrs"].contains(key)) return fallback;
  const Json& pair = member(root["attrs"], key, Json::value_t::array);
  if (pair.size() != 2 || !pair[1].is_number_integer()) fail(R"(expected "{}" to be ["int", NUMBER])", key);
  return pair[1].get<int64_t>();
}

// Upgrading adds nodes, so `places` has the new index of each of the file's nodes so far.
std::vector<Entry> parse_entries(const Json& object, const char* key, const std::vector<size_t>& places) {
  std::vector<Entry> entries;
  for (const Json& entry : member(object, key, Json::value_t::array)) {
    if (!entry.is_array() || entry.size() < 2 || !entry[0].is_number_unsigned() || !entry[1].is_number_unsigned()) {
      fail("expected each of \"{}\" to be [node, output], as whole numbers from 0", key);
    }
    const auto node = entry[0].get<size_t>();
    if (node >= places.size()) fail("\"{}\" names node {}, but only {} come before", key, node, places.size());
    entries.push_back({places[node], entry[1].get<size_t>()});
  }
  return entries;
}

NodeDef parse_node(const Json& json, const std::vector<size_t>& places) {
  NodeDef node = {.op = member(json, "op", Json::value_t::string).get<std::string>(),
                  .name = member(json, "name", Json::value_t::string).get<std::string>(),
                  .inputs = parse_entries(json, "inputs", places)};
  if (node.is_variable() && (!node.inputs.empty() || node.name.empty())) fail("a variable has a name and no inputs");
  for (const char* group : {"param", "attr", "attrs"}) {
    if (!json.contains(group)) continue;
    for (const auto& item : member(json, group, Json::value_t::object).items()) {
      node.attributes[item.key()] = member(json[group], item.key().c_str(), Json::value_t::string).get<std::string>();
    }
  }
  return node;
}

// It may add variables to `file`, which come before `node`.
void upgrade(NodeDef& node, int64_t version, SymbolFile& file) {
  if (version < 900 && node.op.ends_with("BatchNorm") && node.inputs.size() == 3) {
    for (const char* state : {"_moving_mean", "_moving_var"}) {
      node.inputs.push_back({file.nodes.size(), 0});
      file.nodes.push_back({.op = "null", .name = node.name + state});
    }
  }
  // Annotations had no underscores, and one for an input, such as weight_lr_mult, could stand on its operator.
  if (node.is_variable() && node.attributes.contains("lr_mult")) {
    node.attributes.emplace("__lr_mult__", node.attributes["lr_mult"]);
  }
  for (const Entry& input : node.inputs) {
    NodeDef& source = file.nodes[input.node];
    const size_t ending = source.name.rfind('_');
    if (!source.is_variable() || ending == std::string::npos) continue;
    const auto rate = node.attributes.find(source.name.substr(ending + 1) + "_lr_mult");
    if (rate != node.attributes.end()) source.attributes["__lr_mult__"] = rate->second;
  }
  if (version < 905 && (node.op == "argmax" || node.op == "argmin")) {
    std::erase_if(node.attributes, [](const auto& entry) { return entry.first == "axis" && entry.second == "-1"; });
  }
  if (version < 900 && node.op == "Pooling" && !node.attributes.contains("pooling_convention")) {
    file.has_unstated_rounding = true;
  }
}

Json parse_json(std::string_view json) {
  try {
    return Json::parse(json);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("it is cut short or is not JSON: {}", cause.substr(cause.find(' ') + 1, 200));
  }
}

}  // namespace

SymbolFile parse_symbol_file(std::string_view json) {
  const Json root = parse_json(json);
  const int64_t version = graph_attribute(root, "mxnet_version", unstated_version);
  SymbolFile file = {.has_numpy_shapes = graph_attribute(root, "is_np_shape", 0) != 0};
  std::vector<size_t> places;
  for (const Json& item : member(root, "nodes", Json::value_t::array)) {
    try {
      NodeDef node = parse_node(item, places);
      upgrade(node, version, file);
      places.push_back(file.nodes.size());
      file.nodes.push_back(std::move(node));
    } catch (const Error& error) {
      fail("node {}: {}", places.size(), error.what());
    }
  }
  file.heads = parse_entries(root, "heads", places);
  if (file.heads.empty()) fail("\"heads\" is empty, so the graph has no output");
  return file;
}

}  // namespace weft::mxnet
