#pragma once

// Internal: the run of a model that --input, --lengths and --output describe.

#include <vector>

#include "weft/cli/commands.h"

namespace weft::cli {

struct ModelCall {
  Function function;  // The model, cut down to the inputs that are given and the outputs that are wanted.
  Values inputs;
  std::vector<RunOutput> outputs;  // With their names and files, but no values yet.
};

// Without --output, the wanted outputs are the first, and any other that the given inputs suffice for.
ModelCall prepare_call(const Function& model, const Options& options);

}  // namespace weft::cli
