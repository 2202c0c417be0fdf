// Batches of an ImageSet.

#include <algorithm>
#include <atomic>
#include <span>
#include <thread>
#include <utility>

#include "weft/kernels/devices.h"
#include "weft/tensor/philox.h"
#include "weft/tensor/text.h"
#include "weft/training/images/checks.h"
#include "weft/training/images/decoding.h"
#include "weft/training/images/image_set.h"
#include "weft/training/readers/shuffling.h"

namespace weft {
namespace {

constexpr int64_t most_default_workers = 16;

// Calls `work(position, index)` for each image, on the caller's thread and others, and gives those for which it threw.
template <class Work>
std::vector<DamagedImage> for_each_image(const ImageSet& images, std::span<const int64_t> indices, int64_t workers,
                                         const Work& work) {
  std::vector<std::string> failures(indices.size());
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t position = next++; position < indices.size(); position = next++) {
      try {
        work(static_cast<int64_t>(position), indices[position]);
      } catch (const std::exception& error) {
        failures[position] = text("cannot read {}: {}", images.origin_of(indices[position]), error.what());
      }
    }
  };
  if (workers == 0) workers = std::min<int64_t>(available_threads(), most_default_workers);
  std::vector<std::jthread> others;
  while (std::ssize(others) + 1 < std::min(workers, std::ssize(indices))) others.emplace_back(take_turns);
  take_turns();
  others.clear();
  std::vector<DamagedImage> damaged;
  for (size_t i = 0; i < failures.size(); ++i) {
    if (!failures[i].empty()) damaged.push_back({indices[i], std::move(failures[i])});
  }
  return damaged;
}

std::vector<int64_t> all_indices(const ImageSet& images) { return reading_order(images.size(), std::nullopt); }

// A reader of the labels and the images' numbers decides the batches, and this puts pixels in place of the numbers.
class ImageSource final : public BatchSource {
 public:
  ImageSource(ImageSet images, const ImageReaderOptions& options)
      : images_(std::move(images)),
        options_(options),
        rows_(array_reader({{.name = "input", .samples = Tensor::from({images_.size()}, all_indices(images_))},
                            {.name = "label", .samples = images_.labels}},
                           options.batches)) {}

  void seek(const ReaderPosition& position) override { rows_.seek(position); }

  std::optional<Batch> next() override {
    // The order of the epoch uses the seed too, so the changes take another stream of it.
    const uint64_t seed = derive_seed(~options_.batches.seed, static_cast<uint64_t>(rows_.position().epoch));
    std::optional<Batch> batch = rows_.next();
    if (!batch) return batch;
    const auto indices = batch->at("input").data().to_vector<int64_t>();
    const ImagePreparation& preparation = options_.preparation;
    const Tensor pixels =
        Tensor::empty(f32, {std::ssize(indices), preparation.channels, preparation.height, preparation.width});
    auto* first = pixels.data<float>();
    const auto damaged = for_each_image(images_, indices, options_.workers, [&](int64_t position, int64_t index) {
      const Tensor image =
          prepare_image(images_.bytes_of(index), preparation, options_.augmentation, derive_seed(seed, index));
      std::copy_n(image.data<const float>(), image.size(), first + position * image.size());
    });
    if (!damaged.empty()) fail("{}", damaged.front().message);
    batch->at("input") = pixels;
    return batch;
  }

  std::optional<int64_t> batches_per_epoch() const override { return rows_.batches_per_epoch(); }

 private:
  ImageSet images_;
  ImageReaderOptions options_;
  Reader rows_;
};

}  // namespace

Reader image_reader(ImageSet images, const ImageReaderOptions& options) {
  check_image_options(options.preparation, options.augmentation);
  return Reader(std::make_unique<ImageSource>(std::move(images), options));
}

std::vector<DamagedImage> find_damaged(const ImageSet& images, const ImageReaderOptions& options) {
  const std::vector<int64_t> indices = options.batches.rows ? *options.batches.rows : all_indices(images);
  return for_each_image(images, indices, options.workers, [&](int64_t /*position*/, int64_t index) {
    decode_image(images.bytes_of(index), {.least_side = 1});
  });
}

}  // namespace weft
