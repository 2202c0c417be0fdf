#pragma once

// Internal: pieces of a page that needs no other file and no script.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/tensor/tensor.h"

namespace weft::html {

// Safe between tags and inside a quoted attribute.
std::string escaped(std::string_view words);

struct Curve {
  std::string name;
  std::string style;                              // A class of the page's style sheet.
  std::vector<std::pair<double, double>> points;  // Those that are not finite are left out.
};

// A figure with a title and a legend, or nothing if no curve has a point.
std::string chart(std::string_view title, std::vector<Curve> curves, bool starts_at_zero = false);

// An `img` of float32 [1 or 3, height, width], whose least and greatest values become black and white.
std::string thumbnail(const Tensor& image);

}  // namespace weft::html
