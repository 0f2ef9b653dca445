#include "jobs/spool.h"

#include <cstdlib>

#include <fcntl.h>

#include "base/file.h"

namespace tael {

void Spool::Pile::add(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  const auto hand_over = [&](std::string_view piece) {
    if (spool_.take_room(std::ssize(piece)))
      pieces_.push_back({std::string(piece), 0, piece.size()});
    else
      pieces_.push_back({{}, spool_.write(piece), piece.size()});
  };
  if (!tail_.empty() && tail_.size() + bytes.size() > piece_bytes_) {
    hand_over(tail_);
    tail_.clear();
  }
  if (bytes.size() >= piece_bytes_) return hand_over(bytes);
  if (!bytes.empty()) tail_.reserve(piece_bytes_);
  tail_ += bytes;
}

void Spool::Pile::take(std::string& bytes) {
  bytes.clear();
  for (const Piece& piece : std::exchange(pieces_, {})) {
    if (piece.held.empty()) {
      bytes.resize(bytes.size() + piece.size);
      spool_.read(piece.offset, bytes.data() + bytes.size() - piece.size, piece.size);
    } else {
      bytes += piece.held;
      spool_.give_room(std::ssize(piece.held));
    }
  }
  bytes += tail_;
  std::string().swap(tail_);
}

bool Spool::take_room(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > room_) return false;
  room_ -= bytes;
  return true;
}

void Spool::give_room(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  room_ += bytes;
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
