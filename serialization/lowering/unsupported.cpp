#include "weft/serialization/lowering/unsupported.h"

#include "weft/tensor/text.h"

namespace weft::lowering {

void Unsupported::add(const std::string& what, std::string_view node) {
  Use& use = uses_[what];
  if (use.count++ == 0) use.first_node = node;
}

std::string Unsupported::message() const {
  if (uses_.empty()) return {};
  std::string list;
  for (const auto& [what, use] : uses_) {
    list += text("{}{} at \"{}\"", list.empty() ? "" : "; ", what, use.first_node);
    if (use.count > 1) list += text(" and {} more", use.count - 1);
  }
  return text("unsupported operator{}: {}", uses_.size() > 1 ? "s" : "", list);
}

void Unsupported::refuse() const {
  if (!uses_.empty()) fail("{}", message());
}

}  // namespace weft::lowering
