#include "net/compression.h"

#include <algorithm>
#include <memory>

#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"
#include "base/strings.h"
#include "net/headers.h"

namespace tael::net {
namespace {

constexpr int kGzipFormat = 16;
constexpr int kEitherFormat = 32;
constexpr size_t kStep = 1 << 20;

using StreamEnd = std::unique_ptr<z_stream, int (*)(z_stream*)>;

// Gives zlib its next pieces of input and of room.
void refill(z_stream& stream, std::string_view& input, std::string& output, size_t room) {
  if (stream.avail_in == 0) {
    stream.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream.avail_in = std::min(input.size(), kStep);
    input.remove_prefix(stream.avail_in);
  }
  output.resize(output.size() - stream.avail_out + room);
  stream.next_out = reinterpret_cast<Bytef*>(output.data() + output.size() - room);
  stream.avail_out = room;
}

}  // namespace

std::optional<Encoding> parse_encoding(std::string_view name) {
  if (name.empty()) return Encoding::Identity;
  for (const Encoding encoding : {Encoding::Identity, Encoding::Gzip, Encoding::Deflate}) {
    if (equal_ignoring_case(name, encoding_name(encoding))) return encoding;
  }
  return std::nullopt;
}

std::string_view encoding_name(Encoding encoding) {
  if (encoding == Encoding::Identity) return "identity";
  return encoding == Encoding::Gzip ? "gzip" : "deflate";
}

Encoding choose_encoding(std::string_view accepted) {
  Encoding best = Encoding::Identity;
  double best_weight = 0;
  while (!accepted.empty()) {
    std::string_view item = take_item(accepted, ',');
    const std::optional<Encoding> encoding = parse_encoding(take_item(item, ';'));
    const std::string_view quality = take_item(item, ';');
    const double weight =
        quality.starts_with("q=") ? parse_amount(quality.substr(2)).value_or(0) : 1;
    if (encoding && weight > best_weight) {
      best = *encoding;
      best_weight = weight;
    }
  }
  return best;
}

std::string compress(std::string_view bytes, Encoding encoding) {
  z_stream stream{};
  const int window = MAX_WBITS + (encoding == Encoding::Gzip ? kGzipFormat : 0);
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const StreamEnd end(&stream, deflateEnd);
  const size_t room = std::min(bytes.size() + 64, kStep);
  std::string output;
  do {
    refill(stream, bytes, output, room);
  } while (deflate(&stream, bytes.empty() ? Z_FINISH : Z_NO_FLUSH) != Z_STREAM_END);
  output.resize(output.size() - stream.avail_out);
  return output;
}

std::optional<std::string> decompress(std::string_view bytes, size_t limit) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEitherFormat) != Z_OK) throw std::bad_alloc();
  const StreamEnd end(&stream, inflateEnd);
  const size_t room = std::min(4 * bytes.size() + 64, kStep);
  std::string output;
  while (true) {
    refill(stream, bytes, output, room);
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (output.size() - stream.avail_out > limit) return std::nullopt;
    if (result == Z_STREAM_END && stream.avail_in == 0 && bytes.empty()) break;
    if (result == Z_STREAM_END) {
      inflateReset(&stream);  // A gzip file may have several members.
    } else if (result != Z_OK) {
      fail(ErrorCode::InvalidArgument, "the compressed data is damaged: {}",
           stream.msg != nullptr ? stream.msg : "it is cut short");
    }
  }
  output.resize(output.size() - stream.avail_out);
  return output;
}

}  // namespace tael::net
