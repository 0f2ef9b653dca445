#include "table/byte_stream.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/error.h"
#include "base/file.h"

namespace tael {

class ByteStream::Inflater {
 public:
  explicit Inflater(std::string first_bytes) : packed_(std::move(first_bytes)) {
    constexpr int kGzipOnly = 16 + MAX_WBITS;
    if (inflateInit2(&stream_, kGzipOnly) != Z_OK) throw std::bad_alloc();
    offer_packed();
  }
  ~Inflater() { inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  size_t append_to(std::string& bytes, size_t count, ByteStream& source) {
    const size_t before = bytes.size();
    bytes.resize(before + count);
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data() + before);
    stream_.avail_out = count;
    while (stream_.avail_out > 0 && step(source)) {
    }
    bytes.resize(bytes.size() - stream_.avail_out);
    return bytes.size() - before;
  }

 private:
  void offer_packed() {
    stream_.next_in = reinterpret_cast<Bytef*>(packed_.data());
    stream_.avail_in = packed_.size();
  }

  // False at the end. A gzip file may hold several members, and zeros after them.
  bool step(ByteStream& source) {
    if (stream_.avail_in == 0) {
      packed_.clear();
      source.append_stored(packed_, 1 << 17);
      offer_packed();
    }
    if (between_members_) {
      if (stream_.avail_in == 0) return false;
      for (; stream_.avail_in > 0 && *stream_.next_in == 0; --stream_.avail_in) ++stream_.next_in;
      if (stream_.avail_in == 0) return true;
      inflateReset(&stream_);
    }
    const int status = inflate(&stream_, Z_NO_FLUSH);
    between_members_ = status == Z_STREAM_END;
    if (status == Z_BUF_ERROR)
      fail(ErrorCode::InvalidArgument, "the gzip data is cut short; copy the file again");
    if (status != Z_OK && status != Z_STREAM_END) {
      fail(ErrorCode::InvalidArgument, "the gzip data is damaged ({}); copy the file again",
           stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    return true;
  }

  z_stream stream_{};
  std::string packed_;
  bool between_members_ = false;
};

ByteStream::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

ByteStream::ByteStream(const std::string& path)
    : file_{path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                        : open(path.c_str(), O_RDONLY | O_CLOEXEC)} {
  if (file_.number < 0) fail_from_errno("open", "the file");
  struct stat status{};
  if (fstat(file_.number, &status) == 0 && S_ISREG(status.st_mode)) {
    start_ = lseek(file_.number, 0, SEEK_CUR);
    size_ = status.st_size - start_;
  }
  if (peek(2) == "\x1F\x8B") inflater_ = std::make_unique<Inflater>(std::exchange(peeked_, {}));
}

ByteStream::~ByteStream() = default;

std::string_view ByteStream::peek(size_t count) {
  if (peeked_.size() < count) append_fresh(peeked_, count - peeked_.size());
  return std::string_view(peeked_).substr(0, count);
}

size_t ByteStream::append_to(std::string& bytes, size_t count) {
  const size_t known = std::min(count, peeked_.size());
  bytes.append(peeked_, 0, known);
  peeked_.erase(0, known);
  return known + append_fresh(bytes, count - known);
}

size_t ByteStream::append_fresh(std::string& bytes, size_t count) {
  return inflater_ ? inflater_->append_to(bytes, count, *this) : append_stored(bytes, count);
}

size_t ByteStream::append_stored(std::string& bytes, size_t count) {
  const size_t before = bytes.size();
  bytes.resize(before + count);
  size_t filled = 0;
  while (filled < count && !ended_) {
    const ssize_t got = read(file_.number, bytes.data() + before + filled, count - filled);
    if (got < 0 && errno != EINTR) fail_from_errno("read", "the file");
    ended_ = got == 0;
    filled += std::max<ssize_t>(got, 0);
  }
  bytes.resize(before + filled);
  bytes_read_ += filled;
  return filled;
}

void ByteStream::seek(int64_t offset) {
  if (lseek(file_.number, start_ + offset, SEEK_SET) < 0) fail_from_errno("read", "the file");
  peeked_.clear();
  ended_ = false;
}

double ByteStream::share_read() const {
  return size_ > 0 ? std::min(1.0, static_cast<double>(bytes_read_) / size_) : -1;
}

}  // namespace tael
