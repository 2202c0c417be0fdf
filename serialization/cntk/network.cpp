#include "weft/serialization/cntk/network.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "weft/tensor/text.h"

namespace weft::cntk {
namespace {

// By their numbers, five to a line.
// clang-format off
constexpr auto operator_names = std::to_array<std::string_view>({
    "Negate", "Sigmoid", "Tanh", "ReLU", "Exp",
    "Log", "Sqrt", "Floor", "Abs", "Reciprocal",
    "Softmax", "Hardmax", "TransposeAxes", "Where", "Slice",
    "Dropout", "Reshape", "Pooling", "SumAll", "Plus",
    "Minus", "ElementTimes", "Equal", "NotEqual", "Less",
    "LessEqual", "Greater", "GreaterEqual", "PackedIndex", "GatherPacked",
    "ScatterPacked", "Times", "TransposeTimes", "Convolution", "SquaredError",
    "CrossEntropyWithSoftmax", "ClassificationError", "PastValue", "FutureValue", "ReduceElements",
    "BatchNormalization", "Clip", "Select", "Splice", "Combine",
    "RandomSample", "RandomSampleInclusionFrequency", "ROIPooling", "Logistic", "OptimizedRNNStack",
    "ReconcileDynamicAxis", "LogSoftmax", "LogPlus", "CosDistance", "Sin",
    "Cos", "Pass", "Block", "Unpooling", "LambdaRank",
    "NDCG", "EditDistanceError", "NoOp", "LabelsToGraph", "StopGradient",
    "ELU", "ForwardBackward", "CosDistanceWithNegativeSamples", "OneHot", "Pow",
    "ToSequence", "ToSequenceLike", "UnpackSequence", "Assign", "Gather",
    "StableSigmoid", "RandomDistribution", "Sinh", "Cosh", "UnpackBatch",
    "ToBatch", "Asin", "Acos", "Pad", "Crop",
    "Atanh", "Asinh", "TopK", "Squeeze", "ConstantOp",
    "LatticeSequenceWithSoftmax", "Cast", "EyeLikeOp", "CustomProxyOp", "StraightThrough",
    "Tan", "Atan", "ConvolutionSequenceShape",
});
// clang-format on

// Operators and Blocks that judge a prediction.
constexpr auto criteria = std::to_array<std::string_view>(
    {"SquaredError", "CrossEntropyWithSoftmax", "ClassificationError", "BinaryCrossEntropy",
     "WeightedBinaryCrossEntropy", "Logistic", "ForwardBackward", "EditDistanceError"});

constexpr std::string_view output_infix = "_Output_";
constexpr int64_t placeholder_kind = 4;

std::string output_uid(const std::string& function, size_t output) {
  return text("{}{}{}", function, output_infix, output);
}

std::string text_or_empty(const Item& item, std::string_view key) {
  const Item* found = item.find(key);
  return found == nullptr ? "" : found->text();
}

std::string operator_of(const Item& function) {
  if (function["type"].text() != "PrimitiveFunction") return "a user-defined function";
  const int64_t number = function["op"].integer();
  if (number < 0 || number >= std::ssize(operator_names)) return text("operator number {}", number);
  return std::string(operator_names[number]);
}

Role role_of(const Item& variable) {
  switch (const int64_t kind = variable["kind"].integer()) {
    case 0:
    case placeholder_kind: return Role::input;
    case 2: return Role::parameter;
    case 3: return Role::constant;
    default: fail("the variable \"{}\" is of the unknown kind {}", variable["uid"].text(), kind);
  }
}

class Resolver {
 public:
  explicit Resolver(const Item& model) {
    for (const Item& variable : model["inputs"].items()) {
      add(variable, {.role = role_of(variable), .item = &variable}, variables_);
    }
    for (const Item& function : model["primitive_functions"].items()) add_function(function);
    const size_t root = function_at(model["root"].text());
    const std::vector<size_t> outermost = outside_blocks(root);
    choose_names(outermost);
    link(outermost);
    for (size_t i = 0, count = output_count(root); i < count; ++i) {
      network_.outputs.push_back(named_source(output_uid(vertex(root).uid, i)));
    }
    for (const size_t index : outermost) note_judged(index);
  }

  Network network() && { return std::move(network_); }

 private:
  using Index = std::unordered_map<std::string, size_t>;

  Vertex& vertex(size_t index) { return network_.vertices[index]; }
  bool is_alias(size_t index) { return vertex(index).op == "Block" || vertex(index).op == "Combine"; }
  const std::vector<Item>& arguments(size_t index) const { return (*definitions_[index])["inputs"].items(); }
  size_t body(size_t block) const {
    return function_at((*definitions_[block])["block_function_composite"]["root"].text());
  }

  void add(const Item& definition, Vertex added, Index& index) {
    added.uid = definition["uid"].text();
    added.name = text_or_empty(definition, "name");
    if (!index.emplace(added.uid, definitions_.size()).second) fail("the uid \"{}\" occurs twice", added.uid);
    definitions_.push_back(&definition);
    network_.vertices.push_back(std::move(added));
  }

  void add_function(const Item& function) {
    add(function, {.op = operator_of(function), .item = function.find("attributes")}, functions_);
    Vertex& added = network_.vertices.back();
    if (added.item == nullptr) added.item = &function;
    if (added.op != "Block") return;
    const auto& keys = function["block_function_composite_arguments_map_keys"].items();
    const auto& values = function["block_function_composite_arguments_map_values"].items();
    if (keys.size() != values.size()) {
      fail("the Block \"{}\" has {} arguments and {} values for them", added.uid, keys.size(), values.size());
    }
    for (size_t i = 0; i < keys.size(); ++i) {
      if (bindings_.emplace(keys[i].text(), values[i].text()).first->second == values[i].text()) continue;
      fail("the placeholder \"{}\" is bound to two values", keys[i].text());
    }
  }

  size_t function_at(const std::string& uid) const {
    const auto found = functions_.find(uid);
    if (found == functions_.end()) fail("it refers to the function \"{}\", which it does not hold", uid);
    return found->second;
  }

  // The function, which may be a Block or a Combine, that `uid` is an output of.
  std::optional<Source> as_output(const std::string& uid) const {
    const size_t infix = uid.rfind(output_infix);
    const auto function = functions_.find(uid.substr(0, infix));
    if (infix == std::string::npos || function == functions_.end()) return std::nullopt;
    Source source = {function->second};
    const auto [end, error] = std::from_chars(&uid[infix + output_infix.size()], &uid[uid.size()], source.output);
    return error == std::errc() && *end == '\0' ? std::optional(source) : std::nullopt;
  }

  // What `uid` stands for, if it is a Block's argument or the output of a Block or a Combine.
  std::optional<std::string> aliased(const std::string& uid) {
    if (const auto bound = bindings_.find(uid); bound != bindings_.end()) return bound->second;
    const std::optional<Source> source = as_output(uid);
    if (!source || !is_alias(source->vertex)) return std::nullopt;
    if (vertex(source->vertex).op == "Block") return output_uid(vertex(body(source->vertex)).uid, source->output);
    if (source->output >= arguments(source->vertex).size()) fail("it refers to \"{}\", which does not exist", uid);
    return arguments(source->vertex)[source->output].text();
  }

  Source resolve(std::string uid) {
    std::unordered_set<std::string> passed;
    while (!resolved_.contains(uid)) {
      if (!passed.insert(uid).second) fail("\"{}\" stands for itself", uid);
      if (auto next = aliased(uid)) {
        uid = std::move(*next);
      } else if (const auto source = as_output(uid)) {
        if (source->output >= output_count(source->vertex)) fail("it refers to \"{}\", which does not exist", uid);
        resolved_[uid] = *source;
      } else if (const auto variable = variables_.find(uid); variable != variables_.end()) {
        resolved_[uid] = {variable->second};
      } else {
        fail("it refers to the variable \"{}\", which it does not hold", uid);
      }
    }
    const Source source = resolved_[uid];
    for (const std::string& alias : passed) resolved_[alias] = source;
    return source;
  }

  size_t output_count(size_t index) {
    for (size_t depth = 0; vertex(index).op == "Block"; ++depth) {
      if (depth == max_block_depth) fail("its Blocks nest more than {} deep, or hold themselves", max_block_depth);
      index = body(index);
    }
    const Vertex& function = vertex(index);
    if (function.op == "Combine") return arguments(index).size();
    if (function.op == "UnpackSequence")
      return function.item->flag_or("sequenceUnpackSuppressMaskOutput", false) ? 1 : 2;
    // The outputs of a function that is refused later are not known.
    if (std::ranges::count(operator_names, function.op) == 0) return max_foreign_outputs;
    return function.op == "TopK" ? 2 : 1;
  }

  // The functions that the model's author applied, as opposed to those that layers are made of.
  std::vector<size_t> outside_blocks(size_t root) {
    std::vector<size_t> found;
    const auto needs = [&](size_t index) {
      found.push_back(index);
      std::vector<size_t> functions;
      for (const Item& uid : arguments(index)) {
        if (const auto source = as_output(uid.text())) functions.push_back(source->vertex);
      }
      return functions;
    };
    components({root}, needs);
    return found;
  }

  // CNTK's names are optional and need not be unique. A weight is known by its layer, as in "classify.W".
  void choose_names(const std::vector<size_t>& outermost) {
    std::unordered_set<size_t> qualified;
    for (const size_t index : outermost) {
      if (vertex(index).op != "Block" || vertex(index).name.empty()) continue;
      for (const Item& uid : arguments(index)) {
        const auto variable = variables_.find(uid.text());
        if (variable == variables_.end() || !qualified.insert(variable->second).second) continue;
        Vertex& weight = vertex(variable->second);
        if (weight.role != Role::input && !weight.name.empty()) weight.name = vertex(index).name + "." + weight.name;
      }
    }
    const auto scoped_name = [](const Vertex& named) {
      return std::pair(named.role == Role::constant ? Role::parameter : named.role, named.name);
    };
    std::map<std::pair<Role, std::string>, int> uses;
    for (const Vertex& each : network_.vertices) {
      const bool is_stand_in = each.role == Role::input && (bindings_.contains(each.uid) || as_output(each.uid));
      if (!is_stand_in) ++uses[scoped_name(each)];
    }
    for (Vertex& each : network_.vertices) {
      if (!each.name.empty() && uses[scoped_name(each)] > 1) each.name += "." + each.uid;
      if (each.name.empty() && each.role != Role::function) each.name = each.uid;
    }
  }

  std::string name_of(const Source& source) {
    const Vertex& function = vertex(source.vertex);
    if (function.name.empty()) return output_uid(function.uid, source.output);
    return source.output == 0 ? function.name : output_uid(function.name, source.output);
  }

  NamedSource named_source(std::string uid) {
    const Source source = resolve(uid);
    std::optional<Source> owner = as_output(uid);
    while (owner && vertex(owner->vertex).op == "Combine") owner = as_output(uid = *aliased(uid));
    return {source, owner ? name_of(*owner) : vertex(source.vertex).name};
  }

  void link(const std::vector<size_t>& outermost) {
    const std::unordered_set<size_t> is_outermost(outermost.begin(), outermost.end());
    for (size_t index = 0; index < definitions_.size(); ++index) {
      Vertex& each = vertex(index);
      if (each.role == Role::input) network_.shapes.emplace(resolve(each.uid), (*each.item)["shape"].sizes());
      if (each.role != Role::function || each.op == "Combine") continue;
      if (each.op != "Block") {
        for (const Item& uid : arguments(index)) each.inputs.push_back(resolve(uid.text()));
      }
      if (each.name.empty() && !is_outermost.contains(index)) continue;
      for (size_t i = 0, count = output_count(index); i < count; ++i) {
        network_.names.emplace(resolve(output_uid(each.uid, i)), name_of({index, i}));
      }
    }
  }

  void note_judged(size_t index) {
    const bool is_block = vertex(index).op == "Block";
    const std::string op = is_block ? text_or_empty(*definitions_[index], "block_function_op_name") : vertex(index).op;
    if (std::ranges::count(criteria, op) == 0) return;
    const Source score = resolve(output_uid(vertex(index).uid, 0));
    if (std::ranges::count(network_.outputs, score, &NamedSource::source) == 0) return;
    for (const Item& uid : arguments(index)) {
      if (as_output(uid.text())) network_.judged.push_back(named_source(uid.text()));
    }
  }

  static constexpr size_t max_block_depth = 1000;
  static constexpr size_t max_foreign_outputs = 64;

  Network network_;
  std::vector<const Item*> definitions_;  // Of each vertex.
  Index variables_;
  Index functions_;
  std::unordered_map<std::string, std::string> bindings_;
  std::unordered_map<std::string, Source> resolved_;
};

}  // namespace

Network network_of(const Item& model) {
  if (model.find("Learners") != nullptr) {
    fail("it is the optimizer state of a CNTK checkpoint, not a model; the model is the file without \".ckp\"");
  }
  const std::string type = text_or_empty(model, "type");
  if (type != "CompositeFunction") {
    fail("it is a CNTK dictionary{}, but not a whole model", type.empty() ? "" : text(" of the type \"{}\"", type));
  }
  return Resolver(model).network();
}

}  // namespace weft::cntk
