// The `components` of network.h: Tarjan's algorithm, on a stack of its own.

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "weft/serialization/cntk/network.h"

namespace weft::cntk {

std::vector<Component> components(const std::vector<size_t>& roots,
                                  const std::function<std::vector<size_t>(size_t vertex)>& needs) {
  struct Visit {
    size_t place;   // In `open`.
    size_t lowest;  // The first place there that it reaches.
    std::vector<size_t> needed;
    size_t next = 0;
  };
  constexpr size_t closed = std::numeric_limits<size_t>::max();

  std::vector<Component> result;
  std::vector<size_t> open;
  std::unordered_map<size_t, size_t> places;
  std::vector<Visit> path = {{closed, closed, roots}};
  while (path.size() > 1 || path[0].next < roots.size()) {
    Visit& visit = path.back();
    if (visit.next < visit.needed.size()) {
      const size_t vertex = visit.needed[visit.next++];
      const auto [place, is_new] = places.try_emplace(vertex, open.size());
      if (is_new) {
        open.push_back(vertex);
        path.push_back({place->second, place->second, needs(vertex)});
      } else {
        visit.lowest = std::min(visit.lowest, place->second);
      }
      continue;
    }
    const size_t lowest = visit.lowest;
    if (lowest == visit.place) {
      for (const size_t vertex : result.emplace_back(open.begin() + static_cast<ptrdiff_t>(lowest), open.end())) {
        places[vertex] = closed;
      }
      open.resize(lowest);
    }
    path.pop_back();
    path.back().lowest = std::min(path.back().lowest, lowest);
  }
  return result;
}

}  // namespace weft::cntk
