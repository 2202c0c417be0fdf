// The data of a config that comes as images: a folder for each class, a list, or RecordIO.

#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>
#include <utility>

#include "weft/graph/leaves.h"
#include "weft/graph/symbol.h"
#include "weft/serialization/file_errors.h"
#include "weft/serialization/mapped_file.h"
#include "weft/training/config/data_format.h"
#include "weft/training/images/checks.h"
#include "weft/training/images/decoding.h"
#include "weft/training/images/image_set.h"
#include "weft/training/images/record_file.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

constexpr int64_t max_workers = 256;
// Images with a side over the first are photographs, which nobody means to train on at their own size.
constexpr int64_t longest_kept_side = 320;
constexpr int64_t photograph_side = 224;

std::string metadata_key(std::string_view key) { return text("images.{}", key); }

Metadata to_metadata(const ImagePreparation& preparation) {
  return {{metadata_key("size"), text("[{}, {}]", preparation.height, preparation.width)},
          {metadata_key("channels"), text("{}", preparation.channels)},
          {metadata_key("stretch"), text("{}", int{preparation.stretch})},
          {metadata_key("crop"), text("{}", preparation.crop)},
          {metadata_key("mean"), text("{}", preparation.mean)},
          {metadata_key("deviation"), text("{}", preparation.deviation)}};
}

template <class Number>
std::vector<Number> saved_numbers(const Metadata& metadata, std::string_view key, std::vector<Number> fallback) {
  const auto entry = metadata.find(metadata_key(key));
  if (entry == metadata.end()) return fallback;
  std::string words = entry->second;
  std::ranges::replace_if(words, [](char letter) { return letter == '[' || letter == ']' || letter == ','; }, ' ');
  std::istringstream stream(words);
  std::vector<Number> numbers;
  for (std::string word; stream >> word || numbers.empty();) {
    const std::optional<Number> number = parse_number<Number>(word);
    if (!number)
      fail("the model's metadata {} is {}, which is no list of numbers", entry->first, excerpt(entry->second));
    numbers.push_back(*number);
  }
  return numbers;
}

// Its height and width are 0 if none are saved.
ImagePreparation saved_preparation(const Metadata& metadata) {
  const ImagePreparation defaults;
  const auto size = saved_numbers<int64_t>(metadata, "size", {0});
  return {.height = size.front(),
          .width = size.back(),
          .channels = saved_numbers<int64_t>(metadata, "channels", {defaults.channels})[0],
          .stretch = saved_numbers<int64_t>(metadata, "stretch", {0})[0] != 0,
          .crop = saved_numbers<double>(metadata, "crop", {defaults.crop})[0],
          .mean = saved_numbers(metadata, "mean", defaults.mean),
          .deviation = saved_numbers(metadata, "deviation", defaults.deviation)};
}

Shape size_like(const ImageSet& images, int64_t index) {
  const Shape own =
      naming_file("read", images.origin_of(index), [&] { return decode_image(images.bytes_of(index)); }).shape();
  return std::max(own[0], own[1]) > longest_kept_side ? Shape{photograph_side} : Shape{own[0], own[1]};
}

// The config's keys come first, and then the model's.
ImagePreparation read_preparation(const DataRequest& request, const ImageSet& images, int64_t first_image) {
  const Setting& data = request.data;
  ImagePreparation preparation = saved_preparation(request.saved);
  const Setting given = data["size"];
  if (given || preparation.height == 0) {
    const Shape size = !given            ? size_like(images, first_image)
                       : given.is_list() ? given.integers(1)
                                         : Shape{given.integer(1)};
    if (size.empty() || size.size() > 2) given.reject("expected one number, or the height and the width");
    preparation.height = size.front();
    preparation.width = size.back();
  }
  preparation.channels = data["channels"].integer_or(preparation.channels, 1, 4);
  preparation.stretch = data["stretch"].flag_or(preparation.stretch);
  preparation.crop = data["crop"].real_or(preparation.crop);
  if (data["mean"]) preparation.mean = data["mean"].reals();
  if (data["deviation"]) preparation.deviation = data["deviation"].reals();
  data.blame([&] { check_image_options(preparation); });
  return preparation;
}

Augmentation read_augmentation(const Setting& table, const ImagePreparation& preparation) {
  table.allow({"crop", "shift", "flip", "brightness", "contrast", "saturation"});
  const auto share = [&](std::string_view key) { return table[key] ? table[key].real(0, 1) : 0; };
  return {.crop = share("crop"),
          .shift = table["shift"].integer_or(0, 0, std::min(preparation.height, preparation.width) - 1),
          .flip = table["flip"].flag_or(false),
          .brightness = share("brightness"),
          .contrast = share("contrast"),
          .saturation = share("saturation")};
}

ImageSet find_images(const DataRequest& request) {
  if (request.setting.is_table()) request.setting.allow({"path", "root", "allow_outside"});
  if (is_directory(request.path)) return image_folder(request.path);
  if (is_record_file(request.path)) return image_records(request.path);
  if (!request.setting.is_table()) return image_list(request.path);
  const Setting root = request.setting["root"];
  return image_list(request.path, root ? root.existing_path() : std::filesystem::path(),
                    request.setting["allow_outside"].flag_or(false));
}

// A test folder may lack some of the model's classes, which must not shift the others.
void number_classes_as(const std::vector<std::string>& names, ImageSet& images) {
  std::vector<float> numbers;
  for (const std::string& name : images.class_names) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) fail("it has the class {}, which is none of the model's {}", excerpt(name), names.size());
    numbers.push_back(static_cast<float>(found - names.begin()));
  }
  auto* labels = images.labels.data<float>();
  for (int64_t i = 0; i < images.size(); ++i) labels[i] = numbers[static_cast<size_t>(labels[i])];
  images.class_names = names;
}

bool are_numbers(const std::vector<std::string>& names) {
  return !names.empty() &&
         std::ranges::all_of(names, [](const auto& name) { return parse_number<int32_t>(name).has_value(); });
}

// Classes may be numbers in a list for one split, and folders named by those numbers for another.
void match_numbered_classes(const std::vector<std::string>& saved_names, bool is_training, ImageSet& images) {
  auto* labels = images.labels.data<float>();
  if (images.class_names.empty() && are_numbers(saved_names) && images.labels.shape()[1] == 1) {
    std::map<float, float> positions;
    for (size_t i = 0; i < saved_names.size(); ++i) positions[std::stof(saved_names[i])] = static_cast<float>(i);
    for (int64_t i = 0; i < images.size(); ++i) {
      if (std::isnan(labels[i]) || !positions.contains(labels[i]))
        fail("{} has the class {}, which the model lacks", images.origin_of(i), labels[i]);
      labels[i] = positions[labels[i]];
    }
  } else if (saved_names.empty() && !is_training && are_numbers(images.class_names)) {
    for (int64_t i = 0; i < images.size(); ++i)
      labels[i] = std::stof(images.class_names[static_cast<size_t>(labels[i])]);
    images.class_names.clear();
  }
}

// Makes the labels int64, without their second axis if it has one entry, and gives the number of classes.
int64_t convert_to_classes(ImageSet& images) {
  const auto values = images.labels.to_vector<float>();
  const int64_t width = images.labels.shape()[1];
  const auto is_class = [](float value) { return value >= 0 && value < max_classes && value == std::floor(value); };
  if (const auto wrong = std::ranges::find_if_not(values, is_class); wrong != values.end()) {
    fail("{} has the label {}, but a class is a whole number in [0, {}); for other labels, set train.loss",
         images.origin_of((wrong - values.begin()) / width), *wrong, max_classes);
  }
  images.labels = images.labels.cast(i64).reshape(width == 1 ? Shape{images.size()} : images.labels.shape());
  return std::max(static_cast<int64_t>(std::ranges::max(values)) + 1, std::ssize(images.class_names));
}

Target prepare_labels(const DataRequest& request, ImageSet& images) {
  const std::vector<std::string> saved_names = label_names(request.saved);
  if (!saved_names.empty() && !images.class_names.empty()) number_classes_as(saved_names, images);
  if (const Setting column = request.data["label_column"]) {
    const int64_t chosen = column.integer(1, images.labels.shape()[1]);
    images.labels = images.labels.slice(1, chosen - 1, chosen).clone();
  }
  const int64_t width = images.labels.shape()[1];
  const bool takes_classes = request.config.loss_of("label").takes_classes;
  if (takes_classes) match_numbered_classes(saved_names, request.source() == Split::train, images);
  const int64_t classes = takes_classes ? convert_to_classes(images) : width;
  Dims dims = dims_of(images.labels.shape());
  dims[0] = "batch";
  return {input("label", {images.labels.dtype(), dims}), classes};
}

// Each process decodes a share of the rows, and gets those that fail in any.
std::vector<int64_t> suspect_rows(const ImageSet& images, const ImageReaderOptions& options, const Team& team) {
  const std::vector<int64_t>& rows = *options.batches.rows;
  const int64_t count = std::ssize(rows);
  ImageReaderOptions own = {.workers = options.workers};
  own.batches.rows.emplace(rows.begin() + team.share().begin(count), rows.begin() + team.share().end(count));
  const Tensor counts = Tensor::zeros(f32, {images.size()});
  auto* failures = counts.data<float>();
  for (const DamagedImage& damaged : find_damaged(images, own)) failures[damaged.index] = 1;
  team.sum(counts);
  std::vector<int64_t> suspects;
  std::ranges::copy_if(rows, std::back_inserter(suspects), [&](int64_t row) { return failures[row] > 0; });
  return suspects;
}

// Finding them ahead keeps each batch a function of its position, so that a run can resume.
std::vector<std::string> skip_damaged(const ImageSet& images, ImageReaderOptions& options, const Team* team) {
  ImageReaderOptions search = options;
  if (team != nullptr && team->size() > 1) search.batches.rows = suspect_rows(images, options, *team);
  std::vector<std::string> notes;
  std::vector<bool> is_damaged(images.size());
  for (const auto& [index, message] : find_damaged(images, search)) {
    is_damaged[index] = true;
    notes.push_back("skipping an image: " + message);
  }
  std::erase_if(*options.batches.rows, [&](int64_t index) { return is_damaged[index]; });
  if (options.batches.rows->empty()) fail("none of its images can be read; {}", notes.at(0));
  return notes;
}

Dataset open_images(const DataRequest& request) {
  const Setting& data = request.data;
  if (request.config.batch_tokens) request.config.settings["train"]["batch_tokens"].reject("this key is for sequences");
  ImageSet images = find_images(request);
  const Target target = prepare_labels(request, images);
  ImageReaderOptions options = {.batches = request.batch_options(),
                                .workers = data["workers"].integer_or(0, 1, max_workers)};
  options.batches.rows = request.chosen(images.size());
  std::vector<std::string> notes;
  if (data["skip_damaged"].flag_or(false)) notes = skip_damaged(images, options, request.config.team);
  if (request.source() == request.split) notes.insert(notes.begin(), images.notes.begin(), images.notes.end());
  const std::vector<int64_t>& rows = *options.batches.rows;
  const ImagePreparation& preparation = options.preparation = read_preparation(request, images, rows.front());
  const Augmentation augmentation = read_augmentation(data["augment"], preparation);
  if (request.split == Split::train) options.augmentation = augmentation;

  Metadata metadata = to_metadata(preparation);
  const std::vector<std::string> names = images.class_names.empty() ? label_names(request.saved) : images.class_names;
  if (!names.empty() && std::ssize(names) >= target.classes && target.labels.dtype() == i64)
    set_label_names(metadata, names);
  return {.setting = request.setting,
          .reader = image_reader(images, options),
          .inputs = {input("input", {f32, {"batch", preparation.channels, preparation.height, preparation.width}})},
          .targets = {target},
          .samples = std::ssize(rows),
          .metadata = metadata,
          .notes = notes,
          .origin_of = [rows, origin_of = images.origin_of](int64_t index) { return origin_of(rows.at(index)); }};
}

Reader open_image(const std::filesystem::path& path, const Model& model) {
  const MappedFile file(path);
  const ImagePreparation preparation = saved_preparation(model.metadata);
  const Tensor image = naming_file("read", path, [&] { return prepare_image(file.bytes(), preparation); });
  const Shape batch = {1, preparation.channels, preparation.height, preparation.width};
  return array_reader({{.name = model.function.inputs().at(0).name(), .samples = image.reshape(batch)}});
}

bool holds_images(const std::filesystem::path& path) {
  return is_directory(path) || is_record_file(path) || is_image_list(path);
}

}  // namespace

DataFormat image_format() {
  return {.name = "images",
          .keys = {"size", "channels", "stretch", "crop", "mean", "deviation", "augment", "workers", "skip_damaged",
                   "label_column"},
          .recognizes = holds_images,
          .open = open_images,
          .open_inputs = open_image};
}

}  // namespace weft
