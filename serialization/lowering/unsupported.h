#pragma once

// Internal: gathers what an importer has to refuse, so that one error names all of it.

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace weft::lowering {

class Unsupported {
 public:
  // `what` is as in "Custom" or "LSTM (opset 14)". Each is listed once, with the first node that has it.
  void add(const std::string& what, std::string_view node);

  // As in: unsupported operators: Foo at "foo1" and 2 more; Bar at "bar". Empty if nothing was added.
  std::string message() const;
  // Fails with that, if anything was added.
  void refuse() const;

 private:
  struct Use {
    std::string first_node;
    size_t count = 0;
  };

  std::map<std::string, Use> uses_;
};

}  // namespace weft::lowering
