#pragma once

// Internal: a bounded cache.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

namespace weft::cuda {

// When full, it drops the entry that has gone unused the longest.
template <class Key, class Value>
class Cache {
 public:
  explicit Cache(size_t capacity) : capacity_(capacity) {}

  // The reference holds until the next call.
  template <class Make>
  Value& find_or_make(const Key& key, const Make& make) {
    auto found = entries_.find(key);
    if (found == entries_.end()) {
      Entry entry{make()};
      if (entries_.size() == capacity_) drop_oldest();
      found = entries_.emplace(key, std::move(entry)).first;
    }
    found->second.last_use = ++clock_;
    return found->second.value;
  }

 private:
  struct Entry {
    Value value;
    uint64_t last_use = 0;
  };

  void drop_oldest() {
    const auto is_older = [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; };
    entries_.erase(std::min_element(entries_.begin(), entries_.end(), is_older));
  }

  size_t capacity_;
  uint64_t clock_ = 0;
  std::map<Key, Entry> entries_;
};

}  // namespace weft::cuda
