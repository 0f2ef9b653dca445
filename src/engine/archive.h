#pragma once

#include <bit>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"

// Little-endian fields with no padding. A type's layout is stated once, as an overload of
// `transfer(archive, value)`, which both archives follow.

namespace tael {

static_assert(std::endian::native == std::endian::little);

class ArchiveWriter {
 public:
  static constexpr bool kReads = false;

  void raw(const void* data, size_t size) { bytes_.append(static_cast<const char*>(data), size); }
  size_t count(size_t items) {
    raw(&items, sizeof(uint64_t));
    return items;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class ArchiveReader {
 public:
  static constexpr bool kReads = true;

  explicit ArchiveReader(std::string_view bytes) : rest_(bytes) {}

  // The next bytes, where they lie.
  std::string_view take(size_t size) {
    check_model(size <= rest_.size(), "a record runs past the end of its section");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  void raw(void* data, size_t size) { std::memcpy(data, take(size).data(), size); }

  // Every item takes at least a byte, so a corrupt count cannot ask for much memory.
  size_t count(size_t /*ignored*/) {
    uint64_t items = 0;
    raw(&items, sizeof items);
    check_model(items <= rest_.size(), "a list of {} items runs past the end of its section",
                items);
    return items;
  }

  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

template <class Archive, class T>
  requires std::is_arithmetic_v<T> || std::is_enum_v<T>
void transfer(Archive& archive, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    uint8_t byte = value ? 1 : 0;
    archive.raw(&byte, 1);
    if constexpr (Archive::kReads) value = byte != 0;
  } else {
    archive.raw(&value, sizeof value);
  }
}

template <class Archive>
void transfer(Archive& archive, std::string& text) {
  const size_t size = archive.count(text.size());
  if constexpr (Archive::kReads) text.resize(size);
  archive.raw(text.data(), size);
}

template <class Archive, class T>
void transfer(Archive& archive, std::vector<T>& items) {
  const size_t size = archive.count(items.size());
  if constexpr (Archive::kReads) items.resize(size);
  for (T& item : items) transfer(archive, item);
}

template <class Archive, class... Fields>
void transfer_all(Archive& archive, Fields&... fields) {
  (transfer(archive, fields), ...);
}

}  // namespace tael
