#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace tael {

// Bytes with shared ownership: heap memory, a mapped file or pinned memory. Copies share the bytes.
class Buffer {
 public:
  static constexpr size_t kAlignment = 64;

  Buffer() = default;
  Buffer(std::shared_ptr<void> owner, std::byte* data, size_t size)
      : owner_(std::move(owner)), data_(data), size_(size) {}

  // Zeroed and aligned to kAlignment. Throws Unavailable for more than the machine has.
  static Buffer allocate(size_t size);
  // For a caller that writes every byte.
  static Buffer allocate_unset(size_t size);
  static Buffer copy_of(std::span<const std::byte> bytes);

  // A part that keeps the whole alive. Throws InvalidModel if it reaches past the end.
  Buffer slice(size_t offset, size_t size) const;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  std::span<const std::byte> bytes() const { return {data_, size_}; }
  std::string_view text() const { return {as<const char>(), size_}; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  std::shared_ptr<void> owner_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tael
