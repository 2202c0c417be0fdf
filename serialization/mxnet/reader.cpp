// Joins a symbol file with its weights, and tells the inputs from the rest.

#include <algorithm>
#include <set>

#include "weft/graph/symbol.h"
#include "weft/serialization/arrays/formats.h"
#include "weft/serialization/file_errors.h"
#include "weft/serialization/lowering/unsupported.h"
#include "weft/serialization/lowering/weights.h"
#include "weft/serialization/mxnet/checkpoint.h"
#include "weft/serialization/mxnet/format.h"
#include "weft/serialization/mxnet/params_file.h"

namespace weft::mxnet {
namespace {

using Names = std::vector<std::string>;

std::string some_of(Names names) {
  constexpr size_t most = 4;
  if (names.size() <= most) return text("{}", names);
  const size_t others = names.size() - most;
  names.resize(most);
  return text("{} and {} more", names, others);
}

// Empty if there are none.
std::string unsupported_operators(const Checkpoint& checkpoint) {
  lowering::Unsupported unsupported;
  for (size_t i = 0; i < checkpoint.is_needed.size(); ++i) {
    const NodeDef& node = checkpoint.symbols.nodes[i];
    if (!checkpoint.is_needed[i] || node.is_variable() || Table::complete().find(node.op) != nullptr) continue;
    const Settings settings(node);
    unsupported.add(settings.has("op_type") ? text("{} ({})", node.op, settings.string("op_type")) : node.op,
                    node.name);
  }
  return unsupported.message();
}

// The role of each variable that an operator reads as a weight or a statistic.
std::map<std::string, char> weight_roles(const Checkpoint& checkpoint) {
  const std::vector<NodeDef>& nodes = checkpoint.symbols.nodes;
  std::map<std::string, char> roles;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (size_t i = 0; checkpoint.is_needed[index] && i < nodes[index].inputs.size(); ++i) {
      const NodeDef& source = nodes[nodes[index].inputs[i].node];
      const char role = role_of(nodes[index], i);
      if (source.is_variable() && (role == 'w' || role == 's')) roles[source.name] = role;
    }
  }
  return roles;
}

// Gluon marks a constant by its initializer alone.
bool is_frozen(const NodeDef& variable) {
  const Settings settings(variable);
  return settings.real("__lr_mult__", 1) == 0 ||
         (settings.has("__init__") && settings.string("__init__").starts_with("Constant_"));
}

class Joiner {
 public:
  Joiner(const MappedFile& file, const LoadOptions& options) : options_(options) {
    checkpoint_.symbols = parse_symbol_file(file.bytes());
    checkpoint_.with_loss = options.with_loss;
    checkpoint_.is_needed = needed_by(checkpoint_.symbols, checkpoint_.symbols.heads, options.with_loss);
    roles_ = weight_roles(checkpoint_);
    read_arrays(file.path());
  }

  Checkpoint joined() {
    sort_variables();
    take_shapes();
    Names causes = {unsupported_operators(checkpoint_), missing_weights()};
    std::erase(causes, "");
    if (!causes.empty()) fail("{}{}", causes[0], causes.size() > 1 ? "; and " + causes[1] : "");
    infer_dtypes();
    return std::move(checkpoint_);
  }

 private:
  void read_arrays(const std::filesystem::path& symbol_file) {
    const auto candidates =
        options_.params.empty() ? params_files_beside(symbol_file, !roles_.empty()) : std::vector{options_.params};
    if (candidates.size() > 1) fail("its weights could be any of {}; name one with --params", candidates);
    if (candidates.empty()) return;
    params_path_ = candidates[0];
    const MappedFile file(params_path_);
    arrays_ = naming_file("read", params_path_, [&] { return read_params(file); });
  }

  void sort_variables() {
    const SymbolFile& symbols = checkpoint_.symbols;
    const std::vector<bool> feeds_outputs = needed_by(symbols, symbols.heads, false);
    std::set<std::string_view> seen;
    for (const bool is_label : {false, true}) {
      for (size_t i = 0; i < symbols.nodes.size(); ++i) {
        const NodeDef& node = symbols.nodes[i];
        if (!node.is_variable() || !checkpoint_.is_needed[i] || feeds_outputs[i] == is_label) continue;
        if (seen.insert(node.name).second && !add_weight(node, is_label)) checkpoint_.inputs.push_back({i, is_label});
      }
    }
  }

  // Some checkpoints also hold the last batch.
  bool add_weight(const NodeDef& node, bool is_label) {
    const auto array = arrays_.find(node.name);
    const bool is_batch = node.name == "data" || (is_label && node.name.ends_with("label"));
    if (array == arrays_.end() || is_batch || options_.shapes.contains(node.name)) return false;
    const auto role = roles_.find(node.name);
    const bool is_statistic = role != roles_.end() && role->second == 's';
    checkpoint_.weights[node.name] =
        lowering::stored_weight(node.name, array->second, !is_statistic && !is_frozen(node));
    return true;
  }

  void take_shapes() {
    Names names;
    for (const OpenInput& input : checkpoint_.inputs) names.push_back(checkpoint_.name_of(input));
    for (const auto& [name, dims] : options_.shapes) {
      if (std::ranges::count(names, name) == 0)
        fail("it has no input \"{}\" to give a shape; it has {}", name, some_of(names));
    }
    for (size_t i = 0; i < names.size(); ++i) {
      OpenInput& input = checkpoint_.inputs[i];
      if (const auto given = options_.shapes.find(names[i]); given != options_.shapes.end()) {
        input.shape = given->second;
      } else if (const auto example = options_.example_input ? options_.example_input(names, i) : std::nullopt) {
        input.shape = dims_of(example->shape());
        input.dtype = example->dtype();
      }
    }
  }

  // Empty if there are none.
  std::string missing_weights() const {
    Names missing;
    for (const OpenInput& input : checkpoint_.inputs) {
      if (!input.shape && roles_.contains(checkpoint_.name_of(input))) missing.push_back(checkpoint_.name_of(input));
    }
    if (checkpoint_.weights.empty() && !arrays_.empty() && !missing.empty()) {
      Names saved;
      for (const auto& array : arrays_) saved.push_back(array.first);
      return text(
          "the arrays of {}, {}, match no variable of the symbol; Gluon's save_parameters writes such files, and its "
          "export writes ones that match",
          params_path_, some_of(saved));
    }
    if (missing.empty()) return {};
    if (!params_path_.empty()) return text("{} lacks the weights {}", params_path_, some_of(missing));
    return text("it needs the weights {}, but no .params file is beside it; name one with --params", some_of(missing));
  }

  // An input has the dtype that it states, or else that of the weights which it meets first.
  void infer_dtypes() {
    const std::vector<NodeDef>& nodes = checkpoint_.symbols.nodes;
    std::vector<std::optional<DType>> wanted(nodes.size());
    for (size_t index = nodes.size(); index-- > 0;) {
      const NodeDef& node = nodes[index];
      const bool takes_any_floats = wanted[index] && role_of(node, 3) == 's';
      for (size_t i = 0; i < node.inputs.size() && !takes_any_floats; ++i) {
        const NodeDef& source = nodes[node.inputs[i].node];
        const auto weight = checkpoint_.weights.find(source.name);
        if (!source.is_variable() || weight == checkpoint_.weights.end() || role_of(node, i) == 'i') continue;
        wanted[index] = weight->second.dtype();
      }
      for (size_t i = 0; i < node.inputs.size() && wanted[index]; ++i) {
        if (role_of(node, i) == 'x') wanted[node.inputs[i].node] = wanted[index];
      }
    }
    for (OpenInput& input : checkpoint_.inputs) {
      const int64_t code = Settings(nodes[input.node]).integer("__dtype__", -1);
      if (code >= 0 || wanted[input.node]) input.dtype = code >= 0 ? dtype_of_code(code) : wanted[input.node];
    }
  }

  const LoadOptions& options_;
  Checkpoint checkpoint_;
  std::map<std::string, char> roles_;
  std::filesystem::path params_path_;
  NamedTensors arrays_;
};

// Where an old file does not say how its pooling rounds, MXNet's reading comes first, and the weights may refute it.
Function lowered(const Checkpoint& checkpoint) {
  const bool has_numpy_shapes = checkpoint.symbols.has_numpy_shapes;
  try {
    return lower_inferring_shapes(checkpoint, {has_numpy_shapes});
  } catch (const Error& error) {
    if (!checkpoint.symbols.has_unstated_rounding) throw;
    try {
      return lower_inferring_shapes(checkpoint, {.has_numpy_shapes = has_numpy_shapes, .pooling_rounds_up = true});
    } catch (const Error&) {
      throw error;
    }
  }
}

}  // namespace
}  // namespace weft::mxnet

namespace weft {

bool is_mxnet(std::string_view bytes) {
  if (mxnet::is_params(bytes)) return true;
  const size_t start = bytes.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  return start != std::string_view::npos && bytes[start] == '{' &&
         bytes.substr(0, sizeof(uint64_t)).find('\0') == std::string_view::npos;
}

Model read_mxnet(const MappedFile& file, const LoadOptions& options) {
  if (mxnet::is_params(file.bytes())) return {function_of(mxnet::read_params(file))};
  return {mxnet::lowered(mxnet::Joiner(file, options).joined())};
}

}  // namespace weft
