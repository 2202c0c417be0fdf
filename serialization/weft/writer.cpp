#include <map>
#include <unordered_map>
#include <variant>
#include <vector>

#include "weft/graph/slot.h"
#include "weft/graph/traversal.h"
#include "weft/serialization/file_errors.h"
#include "weft/serialization/weft/container.h"
#include "weft/serialization/weft/format.h"
#include "weft/serialization/weft/structure.h"
#include "weft/serialization/weft/symbols.h"

namespace weft {
namespace {

using Body = std::shared_ptr<const Function>;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

// The blocks may be views of the Model's metadata.
struct Contents {
  std::string message;
  std::vector<Tensor> blocks;
};

class Writer {
 public:
  Contents write(const Model& model) {
    collect(model.function);
    for (const auto& [id, node] : nodes_) write_node(node);
    for (const Function* function : functions_) {
      proto::Function& stored = *message_.add_functions();
      write_variables(function->inputs(), *stored.mutable_inputs());
      write_variables(function->outputs(), *stored.mutable_outputs());
    }
    for (const auto& [key, value] : model.metadata) {
      proto::Entry& entry = *message_.add_metadata();
      entry.set_key(key);
      entry.set_size(value.size());
      blocks_.push_back(Tensor::wrap(value.data(), {u8, {std::ssize(value)}, {1}}, Device::cpu(), true));
    }
    check_structure(message_);
    if (const size_t size = message_.ByteSizeLong(); size > max_message_bytes) {
      fail("its graph takes {} bytes, over the limit of {}", size, max_message_bytes);
    }
    return {message_.SerializeAsString(), std::move(blocks_)};
  }

 private:
  // Finds the functions and their nodes. A body is made before the node that holds it, so one order serves them all.
  void collect(const Function& outermost) {
    functions_.push_back(&outermost);
    for (size_t next = 0; next < functions_.size(); ++next) {
      Variables roots = functions_[next]->inputs();
      roots.insert(roots.end(), functions_[next]->outputs().begin(), functions_[next]->outputs().end());
      for (const auto& node : sorted_nodes(roots)) {
        nodes_.emplace(node->id, node);
        for (const auto& [name, value] : node->attributes.entries()) {
          const Body* body = std::get_if<Body>(&value);
          if (body != nullptr && function_indices_.emplace(body->get(), functions_.size()).second) {
            functions_.push_back(body->get());
          }
        }
      }
    }
  }

  void write_node(const std::shared_ptr<const Node>& node) {
    node_indices_.emplace(node.get(), message_.nodes_size());
    proto::Node& stored = *message_.add_nodes();
    stored.set_op(node->op->name);
    stored.set_name(node->name);
    write_variables(node->inputs, *stored.mutable_inputs());
    for (const auto& entry : node->attributes.entries()) write_attribute(*node, entry, *stored.add_attributes());
    if (node->slot) write_value(Variable(node), stored);
  }

  void write_variables(const Variables& variables, google::protobuf::RepeatedPtrField<proto::Variable>& stored) const {
    for (const Variable& variable : variables) {
      proto::Variable& reference = *stored.Add();
      reference.set_node(node_indices_.at(&variable.node()));
      reference.set_result(static_cast<uint32_t>(variable.index()));
    }
  }

  void write_attribute(const Node& node, const Attributes::Entry& entry, proto::Attribute& stored) {
    stored.set_name(entry.name);
    const Overloaded write = {
        [&](int64_t integer) { stored.set_integer(integer); },
        [&](double real) { stored.set_real(real); },
        [&](const std::string& text) { stored.set_text(text); },
        [&](DType dtype) { stored.set_dtype(to_string(dtype)); },
        [&](const Integers& items) { stored.mutable_integers()->mutable_items()->Add(items.begin(), items.end()); },
        [&](const Dims& dims) {
          proto::Attribute::Dims& list = *stored.mutable_dims();
          for (const Dim& dim : dims) *list.add_items() = dims_.write(dim);
        },
        [&](const Body& body) { stored.set_function(function_indices_.at(body.get())); },
        [&](const std::shared_ptr<const Region>&) {
          fail("{} is a product of compiling, which files do not hold", describe(node));
        },
    };
    std::visit(write, entry.value);
  }

  void write_value(const Variable& leaf, proto::Node& stored) {
    const Slot& slot = *leaf.node().slot;
    if (slot.is_initialized() || slot.initializer().custom) {
      blocks_.push_back(leaf.value());
      return;
    }
    const std::vector<double>& arguments = slot.initializer().arguments;
    proto::Initializer& initializer = *stored.mutable_initializer();
    initializer.set_kind(slot.initializer().kind);
    initializer.mutable_arguments()->Add(arguments.begin(), arguments.end());
    initializer.set_seed(slot.seed());
  }

  std::vector<const Function*> functions_;
  std::map<uint64_t, std::shared_ptr<const Node>> nodes_;
  std::unordered_map<const Function*, uint32_t> function_indices_;
  std::unordered_map<const Node*, uint32_t> node_indices_;
  proto::Model message_;
  DimWriter dims_{message_};
  std::vector<Tensor> blocks_;
};

}  // namespace

void write_weft(const Model& model, const std::filesystem::path& path) {
  const Contents contents = naming_file("write", path, [&] { return Writer().write(model); });
  write_container(path, contents.message, contents.blocks);
}

}  // namespace weft
