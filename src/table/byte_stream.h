#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tael {

class Decompressor;

// The bytes of a file or of standard input ("-"), unpacked if they are in gzip or zstd.
class ByteStream {
 public:
  explicit ByteStream(const std::string& path);
  static std::unique_ptr<ByteStream> of(std::string bytes);
  ~ByteStream();
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;

  // Both give fewer than `count` bytes only at the end, and throw if what is packed is damaged, is
  // cut short, or grows beyond all reason.
  std::string_view peek(size_t count);
  size_t append_to(std::string& bytes, size_t count);

  // For a file that is regular and not packed.
  bool can_seek() const { return size_ > 0 && !decompressor_; }
  void seek(int64_t offset);

  // How much of the file has been read, from 0 to 1. Negative where its size is unknown.
  double share_read() const;

 private:
  ByteStream() = default;

  size_t append_unpacked(std::string& bytes, size_t count);
  size_t append_stored(std::string& bytes, size_t count);
  size_t append_fresh(std::string& bytes, size_t count);

  struct Descriptor {
    int number = -1;
    ~Descriptor();
  };

  Descriptor file_;
  int64_t start_ = 0;  // Standard input may begin within a file.
  int64_t size_ = 0;
  int64_t bytes_read_ = 0;
  bool ended_ = false;
  std::string peeked_;
  size_t peeked_taken_ = 0;

  std::unique_ptr<Decompressor> decompressor_;
  std::string_view packing_;  // "gzip" or "zstd".
  std::string packed_;
  std::string_view packed_left_;
  int64_t bytes_unpacked_ = 0;
};

}  // namespace tael
