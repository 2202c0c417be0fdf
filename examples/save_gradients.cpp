// Turns any model into one that gives the gradients of its weights, each under the weight's name. The new model has one
// more input, "seed", which is the gradient of the first output.
//
//     save_gradients model.onnx gradients.weft

#include <weft/weft.h>

#include <cstdio>

int main(int count, char** arguments) try {
  if (count != 3) {
    std::fputs("usage: save_gradients MODEL OUT.weft\n", stderr);
    return 2;
  }
  const weft::Function model = weft::load(arguments[1]);
  const weft::Variable& output = model.outputs()[0];
  const weft::Variables weights = weft::Function(model.inputs(), {output}).trainable_parameters();
  weft::Variables inputs = model.inputs();
  inputs.push_back(weft::input("seed", output.type()));
  weft::Variables slopes = weft::gradients({output}, {inputs.back()}, weights);
  for (size_t i = 0; i < weights.size(); ++i) slopes[i] = named(slopes[i], weights[i].name());
  weft::save(weft::Function(inputs, slopes), arguments[2]);
} catch (const weft::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
