// An HTTP request, its encoding, its JSON, and the tensors in it or after it.

#include "base/error.h"
#include "fuzz/targets.h"
#include "net/compression.h"
#include "net/http_parser.h"
#include "serving/config/signature.h"
#include "serving/json_tensor.h"
#include "serving/raw_tensor.h"

namespace tael::test {
namespace {

using net::HttpParser;

constexpr size_t kLargestBody = 1 << 16;

HttpParser::State feed_in_pieces(HttpParser& parser, std::string_view bytes, size_t piece) {
  while (!bytes.empty() && parser.state() <= HttpParser::State::InBody) {
    const size_t taken = parser.feed(bytes.substr(0, piece));
    if (taken == 0 && piece >= bytes.size()) break;
    if (taken == 0) ++piece;
    bytes.remove_prefix(taken);
  }
  return parser.state();
}

void read_tensor(const JsonValue& input, std::string_view binary) {
  const std::optional<DType> dtype =
      serving::parse_datatype(input.require("datatype", "an input").as_string("datatype"));
  Shape shape;
  for (const JsonValue& extent : input.require("shape", "an input").as_array("shape"))
    shape.push_back(extent.as_integer("an extent"));
  if (!dtype) return;
  serving::Arena memory;
  const JsonValue* data = input.find("data");
  const TensorView tensor = data ? serving::read_json_tensor({&data, 1}, *dtype, shape, memory)
                                 : serving::read_raw_tensor(*dtype, shape, binary, memory);
  std::string bytes;
  serving::append_raw_tensor(tensor, bytes);
  insist(bytes.size() == serving::raw_size(tensor), "a tensor has the size that is announced");
  JsonWriter json(bytes);
  serving::write_flat(tensor, json);
  if (data) serving::shape_of_json(*data);
}

void read_body(std::string_view body) {
  static JsonDocument document;
  const size_t end = std::min(body.find('\0'), body.size());  // Binary data follows a zero.
  const JsonValue& root = document.parse(body.substr(0, end)).as_object("the body");
  for (const JsonValue& input : root.require("inputs", "the body").as_array("inputs"))
    read_tensor(input.as_object("an input"), body.substr(std::min(end + 1, body.size())));
}

}  // namespace

void fuzz_request(std::string_view bytes) {
  if (bytes.starts_with('{')) return read_body(bytes);
  HttpParser whole(HttpParser::Kind::Request, 1024, kLargestBody);
  HttpParser trickled(HttpParser::Kind::Request, 1024, kLargestBody);
  const bool is_done = feed_in_pieces(whole, bytes, bytes.size()) == HttpParser::State::Done;
  const bool also_done = feed_in_pieces(trickled, bytes, 3) == HttpParser::State::Done;
  if (!is_done || !also_done) fail(ErrorCode::InvalidArgument, "it is no whole request");
  const net::HttpMessage& message = whole.message();
  insist(message.body == trickled.message().body && message.target == trickled.message().target,
         "a request is the same however it arrives");

  net::choose_encoding(message.headers["accept-encoding"]);
  const auto encoding = net::parse_encoding(message.headers["content-encoding"]);
  if (encoding == net::Encoding::Identity) return read_body(message.body);
  if (const auto body = net::decompress(message.body, kLargestBody)) read_body(*body);
}

}  // namespace tael::test
