#include "weft/kernels/reference/reference.h"
#include "weft/kernels/reference/table.h"
#include "weft/tensor/text.h"

namespace weft::reference {
namespace {

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(const Signature& signature)
      : implementation_(implementation_of(*signature.node.op)),
        node_(signature.node),
        bindings_(signature.bindings),
        inputs_(signature.inputs),
        outputs_(signature.outputs) {}

  std::string name() const override { return text("reference {}", node_.op->name); }

  void run(const Arguments& arguments) override {
    Call call = {node_, bindings_};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      call.inputs.push_back(Tensor::wrap(arguments.inputs[i], inputs_[i], Device::cpu(), true).dense());
    }
    std::vector<Tensor> targets;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& target =
          targets.emplace_back(Tensor::wrap(arguments.outputs[i], outputs_[i], Device::cpu(), false));
      call.outputs.push_back(target.is_dense() ? target : Tensor::empty(target.dtype(), target.shape()));
    }
    implementation_(call);
    for (size_t i = 0; i < targets.size(); ++i) {
      if (!targets[i].is_dense()) targets[i].copy_from(call.outputs[i]);
    }
  }

 private:
  Implementation implementation_;
  const Node& node_;
  Bindings bindings_;
  std::vector<Layout> inputs_;
  std::vector<Layout> outputs_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Signature& signature) { return std::make_unique<ReferenceKernel>(signature); }

}  // namespace weft::reference
