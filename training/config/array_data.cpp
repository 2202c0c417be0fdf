// The data of a config that comes as whole arrays: IDX, .npy and synthetic samples.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "weft/graph/leaves.h"
#include "weft/serialization/arrays/npy.h"
#include "weft/serialization/mapped_file.h"
#include "weft/tensor/text.h"
#include "weft/training/config/data_format.h"
#include "weft/training/config/labels_file.h"

namespace weft {
namespace {

enum class ArrayFormat : uint8_t { npy, idx };

struct StoredArray {
  std::string name;  // Of its Input.
  Tensor samples;
  std::filesystem::path path;  // Empty if it is generated.
};

// The samples of one split as they are stored.
struct Stored {
  std::vector<StoredArray> inputs;
  std::vector<StoredArray> labels;
  int64_t least_classes = 0;
};

ArrayFormat format_of(const std::filesystem::path& path) {
  using namespace std::string_view_literals;
  const MappedFile file(path);
  if (file.bytes().starts_with("\x93NUMPY")) return ArrayFormat::npy;
  if (file.bytes().starts_with("\0\0"sv) || file.bytes().starts_with("\x1f\x8b")) return ArrayFormat::idx;
  Names formats;
  for (const DataFormat& format : data_formats()) formats.push_back(format.name);
  fail("{} is {}; arrays are .npy, or IDX, which may be gzipped, and data.format can name any of {}", path,
       file.bytes().empty() ? "empty" : "in no known format", formats);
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

StoredArray stored_array(std::string name, const std::filesystem::path& path) {
  return {std::move(name), read_array(path), path};
}

// A path, or a table of paths by name.
std::vector<StoredArray> stored_arrays(const Setting& setting, const std::string& lone_name) {
  if (!setting.is_table()) return {stored_array(lone_name, setting.existing_path())};
  std::vector<StoredArray> arrays;
  for (const Setting& entry : setting.entries()) arrays.push_back(stored_array(entry.name(), entry.existing_path()));
  if (arrays.empty()) setting.reject("expected at least one file");
  std::ranges::sort(arrays, {}, &StoredArray::name);
  return arrays;
}

Stored read_files(const Setting& split) {
  if (split.is_table()) split.allow({"path", "inputs", "labels", "synthetic"});
  const bool has_several = split.is_table() && split["inputs"];
  if (has_several) split.allow({"inputs", "labels"});
  Stored stored = {.inputs = stored_arrays(split.is_table() ? split[has_several ? "inputs" : "path"] : split, "input")};
  const StoredArray first = stored.inputs.front();
  stored.labels = has_several || (split.is_table() && split["labels"])
                      ? stored_arrays(split["labels"], "label")
                      : std::vector{stored_array("label", find_labels(first.path, split))};

  const int64_t count = first.samples.shape()[0];
  const auto check_count = [&](const StoredArray& array, std::string_view unit) {
    const int64_t own = array.samples.shape()[0];
    if (own != count) fail("{} has {} samples, but {} has {} {}", first.path, count, array.path, own, unit);
  };
  for (const StoredArray& labels : stored.labels) check_count(labels, "labels");
  for (StoredArray& inputs : stored.inputs) {
    check_count(inputs, "samples");
    // By the convention of MNIST, three axes in IDX are grey images.
    const Shape shape = inputs.samples.shape();
    if (shape.size() == 3 && format_of(inputs.path) == ArrayFormat::idx) {
      inputs.samples = inputs.samples.reshape({count, 1, shape[1], shape[2]});
    }
  }
  return stored;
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
  const auto [inputs, labels] = synthetic_samples(options);
  return {.inputs = {{"input", inputs}}, .labels = {{"label", labels}}, .least_classes = options.classes};
}

Stored read_split(const DataRequest& request) {
  const Setting& setting = request.setting;
  if (!setting.is_table() || !setting["synthetic"]) return read_files(setting);
  setting.allow({"synthetic"});
  return generate(setting["synthetic"], request.config.seed_for(SeedUse::synthetic_data), request.source());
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

NamedArray prepare_inputs(const StoredArray& stored, const Setting& data) {
  const auto option = [&](std::string_view key) { return data[key].is_table() ? data[key][stored.name] : data[key]; };
  Tensor inputs = stored.samples;
  if (inputs.rank() == 1) inputs = inputs.reshape({inputs.size(), 1});
  if (const Setting shape = option("shape")) inputs = shape.blame([&] { return with_sample_shape(inputs, shape); });
  if (const Setting last = option("channels_last"); last.flag_or(false)) {
    inputs = last.blame([&] { return with_channels_first(inputs); });
  }
  const Setting dtype_name = option("dtype");
  const DType dtype = dtype_name ? dtype_name.blame([&] { return parse_dtype(dtype_name.string()); }) : f32;
  const bool are_pixels = inputs.dtype() == u8 && is_floating(dtype);
  return {.name = stored.name,
          .samples = inputs,
          .dtype = dtype,
          .divide_by = option("divide_by").real_or(are_pixels ? 255 : 1)};
}

// Classes may be stored in any dtype, floats too, and as a column.
Tensor class_labels(const StoredArray& stored) {
  const Tensor& labels = stored.samples;
  if (labels.size() != labels.shape()[0]) {
    fail("{} has the shape {}, but cross_entropy takes one class number a sample; for other labels, set train.loss",
         stored.path, labels.shape());
  }
  const auto values = labels.cast(f64).to_vector<double>();
  const auto is_class = [](double value) { return value >= 0 && value < max_classes && value == std::floor(value); };
  if (const auto wrong = std::ranges::find_if_not(values, is_class); wrong != values.end()) {
    fail("{}: the label at index {} is {}, but a class is a whole number in [0, {}); for other labels, set train.loss",
         stored.path, wrong - values.begin(), *wrong, max_classes);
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

Dataset open_arrays(const DataRequest& request) {
  const Config& config = request.config;
  if (config.batch_tokens) config.settings["train"]["batch_tokens"].reject("this key is for sequences, not for arrays");
  const Stored stored = read_split(request);
  Names input_names;
  for (const StoredArray& array : stored.inputs) input_names.emplace_back(array.name);
  for (const std::string_view key : {"shape", "channels_last", "dtype", "divide_by"}) {
    if (request.data[key].is_table()) request.data[key].allow(input_names);
  }

  std::vector<NamedArray> arrays;
  Variables inputs;
  std::vector<Target> targets;
  std::vector<std::filesystem::path> files;
  for (const StoredArray& array : stored.inputs) {
    inputs.push_back(input_for(arrays.emplace_back(prepare_inputs(array, request.data))));
    if (request.path.empty() && !array.path.empty()) files.push_back(array.path);
  }
  for (const StoredArray& array : stored.labels) {
    const bool are_classes = config.loss_of(array.name).takes_classes;
    const Tensor labels = are_classes ? class_labels(array) : number_labels(array.samples, inputs.front().dtype());
    arrays.push_back({.name = array.name, .samples = labels});
    targets.push_back(
        {input_for(arrays.back()), std::max(outputs_for(labels), are_classes ? stored.least_classes : 0)});
    if (!array.path.empty()) files.push_back(array.path);
  }

  const int64_t total = arrays.front().samples.shape()[0];
  BatchOptions options = request.batch_options();
  if (!request.chooses_all()) options.rows = request.chosen(total);
  return {.setting = request.setting,
          .reader = array_reader(std::move(arrays), options),
          .inputs = inputs,
          .targets = targets,
          .samples = options.rows ? std::ssize(*options.rows) : total,
          .vocabulary = least_vocabulary(request.data),
          .files = files,
          .origin_of = [rows = options.rows](int64_t index) { return text("row {}", rows ? rows->at(index) : index); }};
}

}  // namespace

DataFormat array_format() {
  return {.name = "arrays",
          .keys = {"shape", "channels_last", "dtype", "divide_by", "vocabulary"},
          .recognizes = [](const std::filesystem::path& /*path*/) { return true; },
          .open = open_arrays};
}

}  // namespace weft
