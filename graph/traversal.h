#pragma once

// Internal: walking and rebuilding graphs. Nothing here recurses on depth.

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "weft/graph/function.h"
#include "weft/graph/node.h"

namespace weft {

using NodeList = std::vector<std::shared_ptr<const Node>>;

// Every node that `roots` need, in the order of their making, which is topological.
NodeList sorted_nodes(const Variables& roots);

// A node like `node` on other inputs. An Input, Placeholder, Parameter or Constant is its own copy.
Variables rebuild(const std::shared_ptr<const Node>& node, Variables inputs);

// Gives what replaces the outputs of `node`, whose inputs have become `inputs`; or nothing, to have it rebuilt.
using Rule = std::function<std::optional<Variables>(const std::shared_ptr<const Node>& node, const Variables& inputs)>;

// The roots after applying `rule` to each node in order. New nodes keep the origin of the node that they replace.
Variables rewrite(const Variables& roots, const Rule& rule);

// The roots with each first variable swapped for the second, and symbols for the sizes that the swaps imply.
Variables substitute(const Variables& roots, const Replacements& replacements);

// The names of the symbols in the attributes, outside bodies; some perhaps more than once.
std::vector<std::string> symbols_in(const Attributes& attributes);

// A function body with nothing free. Its inputs are `arguments`, then a Placeholder for each captured variable.
struct Closure {
  std::shared_ptr<const Function> body;
  Variables captured;
};

// Cuts the part of `results` that depends on the Placeholders `arguments` from the rest, which is captured.
// `local`, if given, names a symbol that exists only in the body, so nothing of that size is captured.
Closure close_over(const Variables& arguments, const Variables& results, std::string_view local = {});

}  // namespace weft
