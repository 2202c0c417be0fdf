#include "weft/training/runs/review.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr size_t mistakes_kept = 24;
constexpr size_t numbers_shown = 4;

std::string listed(std::span<const double> numbers, const std::function<std::string(double)>& word_for) {
  std::string list;
  for (const double number : numbers.first(std::min(numbers.size(), numbers_shown))) {
    list += (list.empty() ? "" : ", ") + word_for(number);
  }
  return numbers.size() > numbers_shown ? list + ", ..." : list;
}

std::optional<Tensor> image_at(const Value& input, int64_t row) {
  const Shape& shape = input.data().shape();
  if (input.is_sequence() || shape.size() != 4 || (shape[1] != 1 && shape[1] != 3)) return std::nullopt;
  return input.data().slice(0, row, row + 1).clone().cast(f32).reshape({shape[1], shape[2], shape[3]});
}

}  // namespace

void Review::add(const Value& input, const Value& labels, const Tensor& predicted, const Tensor& losses) {
  if (losses.size() == 0) return;
  const bool has_classes = is_integer(labels.data().dtype());
  const auto numbers_of = [](const Tensor& tensor) { return tensor.to(Device::cpu()).cast(f64).to_vector<double>(); };
  const std::vector<double> all_expected = numbers_of(labels.data());
  const std::vector<double> all_given = numbers_of(predicted);
  const std::vector<double> all_losses = numbers_of(losses);
  const int64_t rows = losses.shape()[0];
  const int64_t width = losses.size() / rows;
  counts_tokens = labels.is_sequence();
  for (int64_t row = 0; row < rows; ++row, ++count) {
    const auto part = [&](const std::vector<double>& numbers) {
      return std::span(numbers).subspan(row * width, width);
    };
    const auto words = [&](const std::vector<double>& numbers) {
      return listed(part(numbers), [&](double number) {
        return has_classes ? name_of_class(static_cast<int64_t>(number)) : text("{:.4g}", number);
      });
    };
    double loss = std::reduce(part(all_losses).begin(), part(all_losses).end()) / static_cast<double>(width);
    if (std::isnan(loss)) loss = HUGE_VAL;
    if (has_classes) {
      for (int64_t i = row * width; i < (row + 1) * width; ++i) {
        ++confusion[{static_cast<int64_t>(all_expected[i]), static_cast<int64_t>(all_given[i])}];
      }
      if (std::ranges::equal(part(all_expected), part(all_given)) && std::isfinite(loss)) continue;
    }
    if (mistakes.size() == mistakes_kept && loss <= mistakes.back().loss) continue;
    mistakes.insert(
        std::ranges::find_if(mistakes, [&](const Mistake& other) { return other.loss < loss; }),
        {count, loss, words(all_expected), words(all_given), counts_tokens ? std::nullopt : image_at(input, row)});
    if (mistakes.size() > mistakes_kept) mistakes.pop_back();
  }
}

std::string Review::name_of_class(int64_t index) const {
  return index < std::ssize(label_names) ? label_names[index] : std::to_string(index);
}

std::string Review::place_of(const Mistake& mistake) const {
  if (counts_tokens) return text("token {}", mistake.index);
  return origin_of ? origin_of(mistake.index) : text("sample {}", mistake.index);
}

}  // namespace weft
