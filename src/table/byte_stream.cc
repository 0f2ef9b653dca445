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
#include "base/module.h"
#include "table/modules.h"

namespace tael {
namespace {

// A few kilobytes of zstd can stand for many gigabytes. Real tables shrink far less, and gzip
// cannot shrink anything so much.
constexpr int64_t kMostUnpackingRatio = 2000;
constexpr int64_t kBytesUnpackedFreely = 64 << 20;

// A gzip file may hold several members, and zeros after them.
class Inflater : public Decompressor {
 public:
  Inflater() {
    constexpr int kGzipOnly = 16 + MAX_WBITS;
    if (inflateInit2(&stream_, kGzipOnly) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() override { inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  void unpack(std::string_view& packed, std::span<char>& room) override {
    if (between_members_) {
      packed.remove_prefix(std::min(packed.find_first_not_of('\0'), packed.size()));
      if (packed.empty()) return;
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
    stream_.avail_in = packed.size();
    stream_.next_out = reinterpret_cast<Bytef*>(room.data());
    stream_.avail_out = room.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    packed.remove_prefix(packed.size() - stream_.avail_in);
    room = room.last(stream_.avail_out);
    between_members_ = status == Z_STREAM_END;
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      fail(ErrorCode::InvalidArgument, "the gzip data is damaged ({}); copy the file again",
           stream_.msg != nullptr ? stream_.msg : zError(status));
    }
  }

  bool is_whole() const override { return between_members_; }

 private:
  z_stream stream_{};
  bool between_members_ = false;
};

// pzstd begins with a frame that readers skip.
bool is_zstd(std::string_view start) {
  return start == "\x28\xB5\x2F\xFD" || (start.ends_with("\x2A\x4D\x18") && start[0] >> 4 == 5);
}

}  // namespace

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
  if (peek(2) == "\x1F\x8B") {
    packing_ = "gzip";
    decompressor_ = std::make_unique<Inflater>();
  } else if (is_zstd(peek(4))) {
    packing_ = "zstd";
    decompressor_ = load_module<ZstdModule>().make_decompressor();
  }
  if (decompressor_) packed_left_ = packed_ = std::exchange(peeked_, {});
}

std::unique_ptr<ByteStream> ByteStream::of(std::string bytes) {
  std::unique_ptr<ByteStream> stream(new ByteStream);
  stream->peeked_ = std::move(bytes);
  stream->ended_ = true;
  return stream;
}

ByteStream::~ByteStream() = default;

std::string_view ByteStream::peek(size_t count) {
  const size_t known = peeked_.size() - peeked_taken_;
  if (known < count) append_fresh(peeked_, count - known);
  return std::string_view(peeked_).substr(peeked_taken_, count);
}

size_t ByteStream::append_to(std::string& bytes, size_t count) {
  const size_t known = std::min(count, peeked_.size() - peeked_taken_);
  bytes.append(peeked_, peeked_taken_, known);
  peeked_taken_ += known;
  return known + append_fresh(bytes, count - known);
}

size_t ByteStream::append_fresh(std::string& bytes, size_t count) {
  return decompressor_ ? append_unpacked(bytes, count) : append_stored(bytes, count);
}

size_t ByteStream::append_unpacked(std::string& bytes, size_t count) {
  bytes.resize(bytes.size() + count);
  std::span<char> room = std::span(bytes).last(count);
  while (!room.empty()) {
    if (packed_left_.empty()) {
      packed_.clear();
      append_stored(packed_, 1 << 17);
      packed_left_ = packed_;
    }
    const bool is_at_end = packed_left_.empty();
    if (is_at_end && decompressor_->is_whole()) break;
    const size_t room_before = room.size();
    decompressor_->unpack(packed_left_, room);
    if (is_at_end && room.size() == room_before && !decompressor_->is_whole())
      fail(ErrorCode::InvalidArgument, "the {} data is cut short; copy the file again", packing_);
  }
  bytes.resize(bytes.size() - room.size());
  bytes_unpacked_ += static_cast<int64_t>(count - room.size());
  if (bytes_unpacked_ >
      kBytesUnpackedFreely + kMostUnpackingRatio * (bytes_read_ - std::ssize(packed_left_))) {
    fail(ErrorCode::InvalidArgument,
         "the {} data unpacks to more than {} times its size; if that is meant, unpack it first",
         packing_, kMostUnpackingRatio);
  }
  return count - room.size();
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
  peeked_taken_ = peeked_.size();
  ended_ = false;
}

double ByteStream::share_read() const {
  if (file_.number < 0) return static_cast<double>(peeked_taken_) / peeked_.size();
  return size_ > 0 ? std::min(1.0, static_cast<double>(bytes_read_) / size_) : -1;
}

}  // namespace tael
