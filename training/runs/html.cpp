#include "weft/training/runs/html.h"

#include <absl/strings/escaping.h>
#include <png.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "weft/tensor/convert.h"
#include "weft/tensor/text.h"

namespace weft::html {
namespace {

constexpr size_t most_points = 400;
constexpr size_t most_dots = 40;
constexpr int64_t thumbnail_side = 96;
// The plot's edges in a view of 480 by 240.
constexpr double left = 62, right = 456, top = 10, bottom = 204;

// Round ticks that span the values.
struct Axis {
  Axis(double least, double most, double least_step = 0) {
    const double span = most - least > 1e-9 * std::abs(most) ? most - least : std::max(std::abs(most), 1e-9);
    const double power = std::pow(10, std::floor(std::log10(span / 4)));
    const double ratio = span / 4 / power;
    step = std::max(power * (ratio > 5 ? 10 : ratio > 2 ? 5 : 2), least_step);
    first = std::floor(least / step);
    intervals = static_cast<int>(std::clamp(std::ceil(most / step) - first, 1.0, 10.0));
  }

  double tick(int index) const { return (first + index) * step; }
  double place(double value, double from, double to) const {
    return std::lerp(from, to, (value / step - first) / intervals);
  }

  double step = 1;
  double first = 0;  // In steps.
  int intervals = 1;
};

// Neighbours are averaged, so that the page does not grow with the run.
std::vector<std::pair<double, double>> thinned(std::vector<std::pair<double, double>> points) {
  std::erase_if(points, [](const auto& point) { return !(std::abs(point.second) < 1e300); });
  const size_t group = (points.size() + most_points - 1) / most_points;
  std::vector<std::pair<double, double>> means;
  for (size_t first = 0; first < points.size(); first += group) {
    const auto members = std::span(points).subspan(first, std::min(group, points.size() - first));
    double mean = 0;
    for (const auto& point : members) mean += point.second / static_cast<double>(members.size());
    means.emplace_back(members.back().first, mean);
  }
  return means;
}

std::string grid(const Axis& x, const Axis& y) {
  std::string lines;
  for (int i = 0; i <= y.intervals; ++i) {
    const double height = y.place(y.tick(i), bottom, top);
    lines += text(R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{:.6g}</text>)",
                  left, height, right, left - 6, height + 4, y.tick(i));
  }
  for (int i = 0; i <= x.intervals; ++i) {
    lines += text(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)", x.place(x.tick(i), left, right),
                  bottom + 16, x.tick(i));
  }
  return lines + text(R"(<text x="{}" y="{}" text-anchor="middle">steps</text>)", (left + right) / 2, bottom + 32);
}

std::string drawn(const Curve& curve, const Axis& x, const Axis& y) {
  std::string path;
  std::string dots;
  for (const auto& [step, value] : curve.points) {
    const double across = x.place(step, left, right);
    const double down = y.place(value, bottom, top);
    path += text("{:.1f},{:.1f} ", across, down);
    if (curve.points.size() > most_dots) continue;
    dots += text(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{:.5g} at step {:.0f}</title></circle>)", across, down,
                 value, step);
  }
  return text(R"(<g class="{}"><polyline points="{}"/>{}</g>)", curve.style, path, dots);
}

}  // namespace

std::string escaped(std::string_view words) {
  std::string result;
  for (const char letter : words) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += is_markup ? text("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

std::string chart(std::string_view title, std::vector<Curve> curves, bool starts_at_zero) {
  double last_step = 0;
  double least = starts_at_zero ? 0 : HUGE_VAL;
  double most = -HUGE_VAL;
  for (Curve& curve : curves) {
    curve.points = thinned(std::move(curve.points));
    for (const auto& [step, value] : curve.points) {
      last_step = std::max(last_step, step);
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  std::erase_if(curves, [](const Curve& curve) { return curve.points.empty(); });
  if (curves.empty()) return "";
  const Axis x(0, last_step, 1);
  const Axis y(least, most);
  std::string legend;
  std::string lines;
  for (const Curve& curve : curves) {
    if (curves.size() > 1) legend += text(R"(<span class="key {}">{}</span>)", curve.style, escaped(curve.name));
    lines += drawn(curve, x, y);
  }
  return text(
      R"(<figure><figcaption><b>{}</b>{}</figcaption><svg viewBox="0 0 480 240" role="img">{}{}</svg></figure>)",
      escaped(title), legend, grid(x, y), lines);
}

std::string thumbnail(const Tensor& image) {
  const std::vector<float> values = image.to_vector<float>();
  if (values.empty()) return "";
  const auto [least, most] = std::ranges::minmax(values);
  const int64_t height = image.shape()[1];
  const int64_t width = image.shape()[2];
  const int64_t stride = (std::max(height, width) - 1) / thumbnail_side + 1;
  std::vector<uint8_t> pixels;
  for (int64_t row = 0; row < height; row += stride) {
    for (int64_t column = 0; column < width; column += stride) {
      for (int64_t channel = 0; channel < image.shape()[0]; ++channel) {
        const float value = values[(channel * height + row) * width + column];
        pixels.push_back(convert<uint8_t>(255 * (value - least) / (most - least)));
      }
    }
  }
  png_image png = {.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>((width - 1) / stride + 1),
                   .height = static_cast<png_uint_32>((height - 1) / stride + 1),
                   .format = static_cast<png_uint_32>(image.shape()[0] == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY)};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) return "";
  return text(R"(<img alt="" src="data:image/png;base64,{}">)", absl::Base64Escape(bytes.substr(0, size)));
}

}  // namespace weft::html
