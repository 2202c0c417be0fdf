#pragma once

// Internal: finding the labels that belong to a file of inputs.

#include <filesystem>
#include <vector>

namespace weft {

// The files beside `inputs` that have its name, but for a word that says "labels": "y_train.npy" for "x_train.npy",
// "train-labels-idx1-ubyte" for "train-images-idx3-ubyte", "train_labels.npy" for "train.npy". Those with the extension
// of `inputs` hide the others. Sorted.
std::vector<std::filesystem::path> labels_files_beside(const std::filesystem::path& inputs);

}  // namespace weft
