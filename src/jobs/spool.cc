#include "jobs/spool.h"

#include <cstdlib>

#include <fcntl.h>

#include "base/file.h"

namespace tael {

std::string_view Spool::Pile::add_to_memory(std::string_view bytes) {
  while (!bytes.empty()) {
    if (pieces_.empty() || pieces_.back().page == nullptr || pieces_.back().size == kPageBytes) {
      char* page = spool_.take_page();
      if (page == nullptr) break;
      pieces_.push_back({page});
    }
    Piece& last = pieces_.back();
    const size_t count = bytes.copy(last.page + last.size, kPageBytes - last.size);
    last.size += count;
    bytes.remove_prefix(count);
  }
  return bytes;
}

void Spool::Pile::add(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  const auto spill = [&](std::string_view piece) {
    pieces_.push_back({nullptr, spool_.write(piece), piece.size()});
  };
  if (!tail_.empty() && tail_.size() + bytes.size() > piece_bytes_) {
    spill(tail_);
    tail_.clear();
  }
  if (tail_.empty()) bytes = add_to_memory(bytes);
  if (bytes.size() >= piece_bytes_) return spill(bytes);
  if (!bytes.empty()) tail_.reserve(piece_bytes_);
  tail_ += bytes;
}

void Spool::Pile::take(std::string& bytes) {
  bytes.clear();
  for (const Piece& piece : std::exchange(pieces_, {})) {
    if (piece.page == nullptr) {
      bytes.resize(bytes.size() + piece.size);
      spool_.read(piece.offset, bytes.data() + bytes.size() - piece.size, piece.size);
    } else {
      bytes.append(piece.page, piece.size);
      spool_.give_page(piece.page);
    }
  }
  bytes += tail_;
  std::string().swap(tail_);
}

char* Spool::take_page() {
  constexpr int64_t kSlabBytes = 512 << 10;
  const std::lock_guard lock(mutex_);
  if (free_pages_.empty()) {
    const size_t size = std::min(room_, kSlabBytes) / kPageBytes * kPageBytes;
    if (size == 0) return nullptr;
    char* slab = slabs_.emplace_back(Buffer::allocate_unset(size)).as<char>();
    room_ -= static_cast<int64_t>(size);
    for (size_t end = size; end > 0; end -= kPageBytes)
      free_pages_.push_back(slab + end - kPageBytes);
  }
  char* page = free_pages_.back();
  free_pages_.pop_back();
  return page;
}

void Spool::give_page(char* page) {
  const std::lock_guard lock(mutex_);
  free_pages_.push_back(page);
}

int64_t Spool::write(std::string_view bytes) {
  std::unique_lock lock(mutex_);
  if (!file_) {
    const char* named = std::getenv("TMPDIR");
    folder_ = named != nullptr && *named != '\0' ? named : "/tmp";
    std::string path = folder_ + "/tael-XXXXXX";
    file_ = net::Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_) fail_from_errno("make a temporary file (TMPDIR names the folder) in", folder_);
    unlink(path.c_str());
  }
  const int64_t offset = std::exchange(file_size_, file_size_ + std::ssize(bytes));
  lock.unlock();
  for (int64_t done = 0; done < std::ssize(bytes);) {
    const ssize_t count =
        pwrite(file_.number(), bytes.data() + done, bytes.size() - done, offset + done);
    if (count < 0 && errno != EINTR)
      fail_from_errno("write a temporary file (TMPDIR names the folder) in", folder_);
    done += std::max<ssize_t>(count, 0);
  }
  return offset;
}

void Spool::read(int64_t offset, char* bytes, size_t size) const {
  for (int64_t done = 0; std::cmp_less(done, size);) {
    const ssize_t count = pread(file_.number(), bytes + done, size - done, offset + done);
    if (count == 0 || (count < 0 && errno != EINTR))
      fail_from_errno("read a temporary file in", folder_);
    done += std::max<ssize_t>(count, 0);
  }
}

}  // namespace tael
