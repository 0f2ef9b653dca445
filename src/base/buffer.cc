#include "base/buffer.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/error.h"

namespace tael {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t physical_memory() {
  static const size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

}  // namespace

Buffer Buffer::allocate(size_t size) {
  Buffer buffer = allocate_unset(size);
  std::memset(buffer.data(), 0, size);
  return buffer;
}

Buffer Buffer::allocate_unset(size_t size) {
  // Huge pages spare the TLB. Each is at least half used, and small pages hold any rest.
  const bool huge = size >= kHugePage / 2;
  const size_t alignment = huge ? kHugePage : kAlignment;
  void* memory = nullptr;
  size_t padded = 0;
  if (size < physical_memory()) {
    padded = round_up(std::max<size_t>(size, 1), alignment);
    memory = std::aligned_alloc(alignment, padded);
  }
  if (memory == nullptr)
    fail(ErrorCode::Unavailable, "{} bytes are more memory than this machine can give", size);
  if (huge) madvise(memory, (size + kHugePage / 2) / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {std::shared_ptr<void>(memory, std::free), static_cast<std::byte*>(memory), size};
}

Buffer Buffer::copy_of(std::span<const std::byte> bytes) {
  Buffer copy = allocate_unset(bytes.size());
  std::ranges::copy(bytes, copy.data());
  return copy;
}

Buffer Buffer::slice(size_t offset, size_t size) const {
  check_model(
      offset <= size_ && size <= size_ - offset,
      "{} bytes at offset {} lie past the end of the data ({} bytes): it is truncated or corrupt",
      size, offset, size_);
  return {owner_, data_ + offset, size};
}

}  // namespace tael
