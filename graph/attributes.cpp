#include "weft/graph/attributes.h"

#include <algorithm>

#include "weft/graph/function.h"
#include "weft/graph/region.h"
#include "weft/tensor/text.h"

namespace weft {

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) set(entry.name, entry.value);
}

Attributes& Attributes::set(std::string_view name, Attribute value) {
  const auto place = std::ranges::lower_bound(entries_, name, {}, &Entry::name);
  if (place != entries_.end() && place->name == name) {
    place->value = std::move(value);
  } else {
    entries_.insert(place, {std::string(name), std::move(value)});
  }
  return *this;
}

bool Attributes::has(std::string_view name) const {
  return std::ranges::find(entries_, name, &Entry::name) != entries_.end();
}

template <class T>
const T& Attributes::get(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) fail("the attribute \"{}\" is missing", name);
  const T* value = std::get_if<T>(&entry->value);
  if (value == nullptr) fail("the attribute \"{}\" has the wrong type", name);
  return *value;
}

int64_t Attributes::integer(std::string_view name) const { return get<int64_t>(name); }
double Attributes::real(std::string_view name) const { return get<double>(name); }
const std::string& Attributes::text(std::string_view name) const { return get<std::string>(name); }
DType Attributes::dtype(std::string_view name) const { return get<DType>(name); }
const Integers& Attributes::integers(std::string_view name) const { return get<Integers>(name); }
const Dims& Attributes::dims(std::string_view name) const { return get<Dims>(name); }
const Function& Attributes::function(std::string_view name) const {
  return *get<std::shared_ptr<const Function>>(name);
}
const Region& Attributes::region() const { return *get<std::shared_ptr<const Region>>("region"); }

std::string to_string(const Attributes& attributes) {
  const auto print = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, std::shared_ptr<const Function>>) {
      return text("({} inputs, {} outputs)", value->inputs().size(), value->outputs().size());
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const Region>>) {
      return text("({})", *value);
    } else {
      return text("{}", value);
    }
  };
  std::string result;
  for (const auto& [name, value] : attributes.entries()) {
    result += text("{}{}={}", result.empty() ? "" : " ", name, std::visit(print, value));
  }
  return result;
}

}  // namespace weft
