#include "weft/cli/dot.h"

#include <unordered_map>

#include "weft/graph/traversal.h"
#include "weft/tensor/text.h"

namespace weft::cli {
namespace {

constexpr size_t longest_text = 200;

// Inside a quoted label, Graphviz gives a meaning to backslashes and to HTML entities.
std::string escaped(std::string_view raw) {
  size_t length = std::min(raw.size(), longest_text);
  while (length < raw.size() && length > 0 && (raw[length] & 0xC0) == 0x80) --length;  // Not inside a UTF-8 character.
  std::string result;
  for (const char letter : raw.substr(0, length)) {
    if (letter == '"' || letter == '\\') {
      result += {'\\', letter};
    } else if (letter == '&') {
      result += "&amp;";
    } else {
      result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return length < raw.size() ? result + "..." : result;
}

std::string label_of(const Node& node) {
  std::string label = escaped(node.op->name);
  if (!node.name.empty()) label += "\\n" + escaped(node.name);
  for (const Type& type : node.types) label += "\\n" + escaped(to_string(type));
  return label;
}

}  // namespace

std::string to_dot(const Function& function) {
  Variables roots = function.inputs();
  roots.insert(roots.end(), function.outputs().begin(), function.outputs().end());
  std::unordered_map<const Node*, size_t> numbers;
  std::string dot = "digraph model {\n";
  for (const auto& node : sorted_nodes(roots)) {
    const size_t number = numbers.size();
    numbers[node.get()] = number;
    dot += text("  n{} [label=\"{}\", shape={}];\n", number, label_of(*node), node->inputs.empty() ? "ellipse" : "box");
    for (const Variable& input : node->inputs) dot += text("  n{} -> n{};\n", numbers.at(&input.node()), number);
  }
  for (size_t i = 0; i < function.outputs().size(); ++i) {
    dot += text("  o{0} [label=\"output {0}\", shape=plain];\n  n{1} -> o{0};\n", i,
                numbers.at(&function.outputs()[i].node()));
  }
  return dot + "}";
}

}  // namespace weft::cli
