#pragma once

// Making a loaded model ready for another task. The results share their Parameters with `model`.

#include <string>
#include <vector>

#include "weft/graph/function.h"

namespace weft {

// The model up to the variables of those names, which become its outputs. The name of a dense layer's weight stands for
// that layer's input. Inputs that they do not need are dropped. An unknown name is an error that lists the last names
// of the model.
Function cut(const Function& model, const std::vector<std::string>& names);

// The model with Constants for the Parameters that match a pattern, such as "layer1.*". A batch normalization whose
// running statistics match stays as in evaluation. Training the result trains the other Parameters of `model` too, so
// saving `model` keeps all of them trainable. A pattern that matches nothing is an error.
Function freeze(const Function& model, const std::vector<std::string>& patterns);

}  // namespace weft
