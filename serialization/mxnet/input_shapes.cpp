// MXNet takes the shapes of inputs from its caller. Without them, the graph is tried on inputs of each rank with open
// sizes. The weights settle some of those, and the rest become symbols.

#include <algorithm>
#include <array>
#include <set>

#include "weft/graph/symbol.h"
#include "weft/serialization/mxnet/checkpoint.h"
#include "weft/tensor/text.h"

namespace weft::mxnet {
namespace {

constexpr int max_trials = 512;
constexpr int64_t unknown = -1;

// In the order of trying. A shape in the file is only that of one binding, so it first gives just its rank.
std::vector<Shape> candidates_for(const Checkpoint& checkpoint, const OpenInput& input) {
  if (input.shape) return {{}};
  Shape stated = Settings(checkpoint.symbols.nodes[input.node]).integers("__shape__");
  if (stated.empty()) {
    std::vector<Shape> shapes;
    for (const int rank : input.is_label ? std::array{1, 2, 3, 4, 5} : std::array{2, 3, 4, 5, 1}) {
      shapes.emplace_back(rank, unknown);
    }
    return shapes;
  }
  std::ranges::replace_if(stated, [](int64_t size) { return size < 1; }, unknown);
  Shape any_batch = stated;
  any_batch[0] = unknown;
  Shape any_size = any_batch;
  std::ranges::replace_if(any_size, [](int64_t size) { return size != 1; }, unknown);
  return {any_size, any_batch, stated};
}

Type type_of(const OpenInput& input, const Shape& candidate) {
  Type type = {input.dtype.value_or(f32), input.shape.value_or(Dims())};
  for (const int64_t size : candidate) type.dims.push_back(size == unknown ? Dim::open() : size);
  return type;
}

std::string usual_name(const Dims& dims, size_t axis) {
  if (axis == 0) return "batch";
  if (dims.size() != 4 || !dims[1].known()) return "";
  return axis == 2 ? "height" : "width";
}

// Gives a symbol to each size that is still open, or that depends on one which is no input's.
void name_sizes(const Checkpoint& checkpoint, std::vector<Type>& types) {
  std::set<std::string> taken = {""};
  for (const Type& type : types) {
    for (const Dim& dim : type.dims) taken.insert(to_string(dim));
  }
  for (const bool is_last_pass : {false, true}) {
    for (size_t i = 0; i < types.size(); ++i) {
      for (size_t axis = 0; axis < types[i].dims.size(); ++axis) {
        Dim& dim = types[i].dims[axis];
        const std::string own = text("{}_{}", checkpoint.name_of(checkpoint.inputs[i]), axis);
        if (is_last_pass) {
          dim = to_string(dim).find('?') == std::string::npos ? Dim(dim.polynomial()) : Dim::symbol(own);
        } else if (dim.is_open()) {
          const std::string usual = usual_name(types[i].dims, axis);
          unify(dim, Dim::symbol(taken.insert(usual).second ? usual : own));
        }
      }
    }
  }
}

class Search {
 public:
  explicit Search(const Checkpoint& checkpoint) : checkpoint_(checkpoint), choices_(checkpoint.inputs.size()) {
    for (const OpenInput& input : checkpoint.inputs) candidates_.push_back(candidates_for(checkpoint, input));
  }

  std::vector<Type> types() const {
    std::vector<Type> types;
    types.reserve(choices_.size());
    for (size_t i = 0; i < choices_.size(); ++i) {
      types.push_back(type_of(checkpoint_.inputs[i], candidates_[i][choices_[i]]));
    }
    return types;
  }

  // Counts on like an odometer, in the inputs that the node which failed depends on.
  bool advance(size_t failed) {
    const std::vector<bool> matters = needed_by(checkpoint_.symbols, {{failed}}, checkpoint_.with_loss);
    for (size_t i = choices_.size(); i-- > 0;) {
      if (!matters[checkpoint_.inputs[i].node]) continue;
      if (++choices_[i] < candidates_[i].size()) return true;
      choices_[i] = 0;
    }
    return false;
  }

 private:
  const Checkpoint& checkpoint_;
  std::vector<std::vector<Shape>> candidates_;
  std::vector<size_t> choices_;
};

}  // namespace

Function lower_inferring_shapes(const Checkpoint& checkpoint, const Dialect& dialect) {
  Search search(checkpoint);
  std::vector<std::string> unshaped;
  for (const OpenInput& input : checkpoint.inputs) {
    if (!input.shape) unshaped.push_back(checkpoint.name_of(input));
  }
  if (unshaped.empty()) return lower_graph(checkpoint, search.types(), dialect);

  std::optional<NodeError> furthest;
  for (int trial = 0; trial < max_trials; ++trial) {
    try {
      std::vector<Type> types = search.types();
      lower_graph(checkpoint, types, dialect);
      name_sizes(checkpoint, types);
      return lower_graph(checkpoint, types, dialect);
    } catch (const NodeError& error) {
      if (!furthest || error.node() > furthest->node()) furthest = error;
      if (!search.advance(error.node())) break;
    }
  }
  fail("{}; no shape was found for the inputs {}, which --shape or LoadOptions::shapes can give", furthest->what(),
       unshaped);
}

}  // namespace weft::mxnet
