#pragma once

// Internal: the ONNX operators that load. Each file in operators/ ends with the table of its family:
//
//   const Family family("Activations", {{"Relu", lower_relu}, {"Gelu", lower_gelu, 20}});

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "weft/serialization/onnx/call.h"

namespace weft::onnx_import {

inline constexpr int64_t newest_opset = 29;

using Lowering = Variables (*)(Call& call);

struct Operator {
  std::string_view name;  // Outside the default domain, as in "com.microsoft.Gelu".
  Lowering lower = nullptr;
  int64_t since = 1;        // The first opset that has it.
  std::string_view limits;  // What is refused, for the table in the docs.
};

// Registers its operators for the life of the process.
class Family {
 public:
  Family(std::string_view title, std::initializer_list<Operator> operators);
};

// Null if there is none.
const Operator* find_operator(std::string_view name);

// All the families, as the Markdown of docs/onnx-operators.md.
std::string operator_table();

}  // namespace weft::onnx_import
