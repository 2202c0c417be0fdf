#pragma once

// Internal: the graph of a CNTK model, with its Blocks inlined and every reference resolved.

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "weft/serialization/cntk/item.h"

namespace weft::cntk {

// One output of one vertex.
struct Source {
  size_t vertex = 0;
  size_t output = 0;

  auto operator<=>(const Source&) const = default;
};

enum class Role : uint8_t { function, input, parameter, constant };

struct Vertex {
  Role role = Role::function;
  std::string uid;
  std::string name;  // Unique among the inputs, among the weights, or among the functions.
  std::string op;    // Of a function, as in "Times".
  // The attributes of a function, or the dictionary of any other vertex.
  const Item* item = nullptr;
  std::vector<Source> inputs;
};

struct NamedSource {
  Source source;
  std::string name;
};

// It points into the Item that it was made from.
struct Network {
  std::vector<Vertex> vertices;
  std::vector<NamedSource> outputs;
  // The arguments of the outputs that are losses or metrics: predictions and labels.
  std::vector<NamedSource> judged;
  // The names that the outputs of functions and Blocks go by.
  std::multimap<Source, std::string> names;
  // The shapes that some placeholders record for what they stand for.
  std::map<Source, Sizes> shapes;
};

Network network_of(const Item& model);

// Vertices that lie on cycles with each other, or else one vertex.
using Component = std::vector<size_t>;

// What `roots` need, with each component after those that it needs.
std::vector<Component> components(const std::vector<size_t>& roots,
                                  const std::function<std::vector<size_t>(size_t vertex)>& needs);

}  // namespace weft::cntk
