#include "weft/training/config/dataset.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "weft/graph/leaves.h"
#include "weft/serialization/arrays/npy.h"
#include "weft/serialization/mapped_file.h"
#include "weft/tensor/text.h"
#include "weft/training/config/labels_file.h"
#include "weft/training/config/sequence_data.h"
#include "weft/training/readers/arrays.h"

namespace weft {
namespace {

constexpr int64_t max_prefetch = 1024;

enum class ArrayFormat : uint8_t { npy, idx };

// The samples of one split as they are stored.
struct Stored {
  LabelledSamples samples;
  std::string labels_name;  // For errors.
  int64_t least_classes = 0;
};

ArrayFormat format_of(const std::filesystem::path& path) {
  using namespace std::string_view_literals;
  const MappedFile file(path);
  if (file.bytes().starts_with("\x93NUMPY")) return ArrayFormat::npy;
  if (file.bytes().starts_with("\0\0"sv) || file.bytes().starts_with("\x1f\x8b")) return ArrayFormat::idx;
  fail("{} is {}; data must be IDX, which may be gzipped, .npy, CTF or CoNLL, and data.format can name the last two",
       path, file.bytes().empty() ? "empty" : "in no known format");
}

Tensor read_array(const std::filesystem::path& path) {
  Tensor array = format_of(path) == ArrayFormat::npy ? map_npy(path) : load_idx(path);
  if (array.rank() == 0 || array.size() == 0) fail("{} holds no samples: its shape is {}", path, array.shape());
  return array;
}

std::filesystem::path find_labels(const std::filesystem::path& inputs, const Setting& split) {
  const auto found = labels_files_beside(inputs);
  if (found.size() == 1) return found.front();
  const std::string cause =
      found.empty() ? "no file beside it is named as its labels" : text("its labels could be any of {}", found);
  fail("{}: {}; name the file with the key {}.labels", inputs, cause, split.key());
}

Stored read_files(const Setting& split) {
  if (split.is_table()) split.allow({"path", "labels", "synthetic"});
  const std::filesystem::path path = (split.is_table() ? split["path"] : split).existing_path();
  Tensor inputs = read_array(path);
  const bool names_labels = split.is_table() && split["labels"];
  const std::filesystem::path labels_path = names_labels ? split["labels"].existing_path() : find_labels(path, split);
  const Tensor labels = read_array(labels_path);

  const Shape shape = inputs.shape();
  if (labels.shape()[0] != shape[0]) {
    fail("{} has {} samples, but {} has {} labels", path, shape[0], labels_path, labels.shape()[0]);
  }
  // By the convention of MNIST, three axes in IDX are grey images.
  if (shape.size() == 3 && format_of(path) == ArrayFormat::idx)
    inputs = inputs.reshape({shape[0], 1, shape[1], shape[2]});
  return {.samples = {inputs, labels}, .labels_name = labels_path.string()};
}

Stored generate(const Setting& table, uint64_t seed, Split split) {
  table.allow({"samples", "shape", "classes", "separation"});
  const SyntheticOptions defaults;
  const SyntheticOptions options = {.samples = table["samples"].integer_or(defaults.samples, 1),
                                    .shape = table["shape"].integers(1),
                                    .classes = table["classes"].integer_or(defaults.classes, 1, max_classes),
                                    .separation = table["separation"].real_or(defaults.separation),
                                    .seed = seed,
                                    .split = static_cast<uint64_t>(split)};
  return {.samples = synthetic_samples(options), .labels_name = table.key(), .least_classes = options.classes};
}

Stored read_split(const Setting& setting, const Config& config, Split split) {
  if (!setting) setting.reject("this key is missing; it takes the path of a data file");
  if (!setting.is_table() || !setting["synthetic"]) return read_files(setting);
  setting.allow({"synthetic"});
  return generate(setting["synthetic"], config.seed_for(SeedUse::synthetic_data), split);
}

Tensor with_sample_shape(const Tensor& inputs, const Setting& setting) {
  Shape shape = setting.integers(1);
  shape.insert(shape.begin(), inputs.shape()[0]);
  if (element_count(shape) != inputs.size()) fail("data of shape {} cannot be read as {}", inputs.shape(), shape);
  return inputs.reshape(shape);
}

Tensor with_channels_first(const Tensor& inputs) {
  if (inputs.rank() < 3) fail("data of shape {} has no channels to move", inputs.shape());
  std::vector<int64_t> axes(inputs.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return inputs.transpose(axes);
}

NamedArray prepare_inputs(Tensor inputs, const Setting& data) {
  if (inputs.rank() == 1) inputs = inputs.reshape({inputs.size(), 1});
  if (const Setting shape = data["shape"]) inputs = shape.blame([&] { return with_sample_shape(inputs, shape); });
  if (const Setting last = data["channels_last"]; last.flag_or(false)) {
    inputs = last.blame([&] { return with_channels_first(inputs); });
  }
  const Setting dtype_name = data["dtype"];
  const DType dtype = dtype_name ? dtype_name.blame([&] { return parse_dtype(dtype_name.string()); }) : f32;
  const bool are_pixels = inputs.dtype() == u8 && is_floating(dtype);
  return {
      .name = "input", .samples = inputs, .dtype = dtype, .divide_by = data["divide_by"].real_or(are_pixels ? 255 : 1)};
}

// Classes may be stored in any dtype, floats too, and as a column.
Tensor class_labels(const Stored& stored) {
  const Tensor& labels = stored.samples.labels;
  if (labels.size() != labels.shape()[0]) {
    fail("{} has the shape {}, but cross_entropy takes one class number a sample; for other labels, set train.loss",
         stored.labels_name, labels.shape());
  }
  const auto values = labels.cast(f64).to_vector<double>();
  const auto is_class = [](double value) { return value >= 0 && value < max_classes && value == std::floor(value); };
  if (const auto wrong = std::ranges::find_if_not(values, is_class); wrong != values.end()) {
    fail("{}: the label at index {} is {}, but a class is a whole number in [0, {}); for other labels, set train.loss",
         stored.labels_name, wrong - values.begin(), *wrong, max_classes);
  }
  return labels.cast(i64).reshape({labels.size()});
}

Tensor number_labels(const Tensor& labels, DType input_dtype) {
  const Tensor numbers = labels.cast(input_dtype == f64 ? f64 : f32);
  return labels.rank() == 1 ? numbers.reshape({labels.size(), 1}) : numbers;
}

int64_t outputs_for(const Tensor& labels) {
  return is_floating(labels.dtype()) ? labels.shape().back() : std::ranges::max(labels.to_vector<int64_t>()) + 1;
}

Variable input_for(const NamedArray& array) {
  Dims dims(array.samples.shape().begin(), array.samples.shape().end());
  dims[0] = "batch";
  return input(array.name, {array.dtype.value_or(array.samples.dtype()), dims});
}

Reader make_reader(std::vector<NamedArray> arrays, const Config& config, Split split) {
  const Setting data = config.settings["data"];
  if (config.batch_tokens) config.settings["train"]["batch_tokens"].reject("this key is for sequences, not for arrays");
  const BatchOptions options = {.batch_size = config.batch_size,
                                .shuffle = data["shuffle"].flag_or(true) && split == Split::train,
                                .seed = config.seed_for(SeedUse::shuffling)};
  return prefetched(array_reader(std::move(arrays), options), data);
}

}  // namespace

Setting setting_of(const Config& config, Split split) {
  return config.settings["data"][split == Split::train ? "train" : "test"];
}

int64_t least_vocabulary(const Setting& data) { return data["vocabulary"].integer_or(0, 1, int64_t{1} << 31); }

Reader prefetched(Reader reader, const Setting& data) {
  const int64_t depth = data["prefetch"].integer_or(8, 0, max_prefetch);
  return depth > 0 ? prefetch(std::move(reader), depth) : std::move(reader);
}

Dataset open_dataset(const Config& config, Split split, const std::optional<Metadata>& model) {
  const Setting data = config.settings["data"];
  data.allow({"train", "test", "shape", "channels_last", "dtype", "divide_by", "shuffle", "prefetch", "source",
              "format", "vocabulary", "window_bytes", "input", "label", "aligned", "word_column", "tag_column",
              "min_count", "lowercase"});
  const Setting setting = setting_of(config, split);
  return setting.blame([&] {
    if (auto sequences = open_sequence_dataset(config, split, model)) return std::move(*sequences);
    const Stored stored = read_split(setting, config, split);
    const NamedArray inputs = prepare_inputs(stored.samples.inputs, data);
    const Variable input = input_for(inputs);
    const NamedArray labels = {.name = "label",
                               .samples = config.loss.takes_classes
                                              ? class_labels(stored)
                                              : number_labels(stored.samples.labels, input.dtype())};
    return Dataset{
        .setting = setting,
        .reader = make_reader({inputs, labels}, config, split),
        .inputs = {input},
        .labels = input_for(labels),
        .samples = labels.samples.shape()[0],
        .classes = std::max(outputs_for(labels.samples), config.loss.takes_classes ? stored.least_classes : 0),
        .vocabulary = least_vocabulary(data)};
  });
}

}  // namespace weft
