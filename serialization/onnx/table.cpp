#include "weft/serialization/onnx/table.h"

#include <map>
#include <vector>

#include "weft/tensor/text.h"

namespace weft::onnx_import {
namespace {

struct Entry {
  Operator op;
  std::string_view family;
};

// Filled before `main`, and never destroyed.
std::map<std::string_view, Entry>& entries() {
  static auto* const instance = new std::map<std::string_view, Entry>;
  return *instance;
}

}  // namespace

Family::Family(std::string_view title, std::initializer_list<Operator> operators) {
  for (const Operator& op : operators) {
    if (!entries().emplace(op.name, Entry{op, title}).second) fail("the ONNX operator {} is listed twice", op.name);
  }
}

const Operator* find_operator(std::string_view name) {
  const auto found = entries().find(name);
  return found == entries().end() ? nullptr : &found->second.op;
}

std::string operator_table() {
  std::map<std::string_view, std::string> families;
  std::string limits;
  for (const auto& [name, entry] : entries()) {
    std::string& names = families[entry.family];
    names += text("{}{}", names.empty() ? "" : ", ", name);
    if (!entry.op.limits.empty()) limits += text("| {} | {} |\n", name, entry.op.limits);
  }
  std::string page = text(
      "# ONNX operators\n\n"
      "These {} operators [load](onnx.md), in every opset from 7 to {} that has them. This page is generated from\n"
      "`serialization/onnx/operators/`: `WEFT_UPDATE_DOCS=1 build/bin/serialization_test` rewrites it.\n\n"
      "| Family | Operators |\n|---|---|\n",
      entries().size(), newest_opset);
  for (const auto& [family, names] : families) page += text("| {} | {} |\n", family, names);
  return page + "\n## Limits\n\n| Operator | What is refused |\n|---|---|\n" + limits;
}

}  // namespace weft::onnx_import
