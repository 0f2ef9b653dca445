#include "decision/engine/request.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hex.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "decision/log/entry.h"

namespace tael::decision {
namespace {

int64_t read_milliseconds(const JsonValue& member) {
  constexpr double kCentury = 36525 * 86400e3;
  const std::optional<double> number = member.to_number<double>();
  if (!(number >= 0.0))
    fail(ErrorCode::InvalidArgument, "'{}' must be a number of milliseconds", member.key());
  return std::llround(std::min(*number, kCentury) * 1e3);
}

std::string_view checked_id(std::string_view id) {
  if (id.empty() || id.size() > RequestBody::kLongestId)
    fail(ErrorCode::InvalidArgument, "'id' must have 1 to {} bytes", RequestBody::kLongestId);
  if (valid_utf8_length(id) != id.size()) fail(ErrorCode::InvalidArgument, "'id' must be UTF-8");
  return id;
}

}  // namespace

std::string RequestBody::random_id() { return to_hex(random_bytes(16)); }

RequestBody RequestBody::of(std::optional<std::string_view> id, Inputs inputs) {
  return {id ? std::string(checked_id(*id)) : random_id(),
          std::make_shared<const Inputs>(std::move(inputs))};
}

RequestBody RequestBody::parse(std::string_view text) {
  thread_local JsonDocument document;
  document.shrink();
  return read(document.parse(text));
}

RequestBody RequestBody::read(const JsonValue& request) {
  const JsonValue* inputs = request.as_object("the request").find("inputs");
  if (inputs == nullptr)
    fail(ErrorCode::InvalidArgument, R"(a request is {{"id": "...", "inputs": {{...}}}})");
  const JsonValue* id = request.find("id");
  RequestBody body =
      of(id != nullptr ? std::optional(read_id(*id)) : std::nullopt, Inputs::of(*inputs));
  for (const JsonValue& member : request) {
    if (&member != inputs && &member != id) body.read_setting(member);
  }
  return body;
}

std::string_view RequestBody::read_id(const JsonValue& member) {
  return checked_id(member.to_number<int64_t>() ? member.text() : member.as_string("'id'"));
}

void RequestBody::read_setting(const JsonValue& member) {
  if (member.is(JsonValue::Kind::Null)) return;
  if (member.key() == "deadline_ms") {
    deadline = read_milliseconds(member);
  } else if (member.key() == "max_age_ms") {
    max_age = read_milliseconds(member);
  } else {
    fail(ErrorCode::InvalidArgument,
         "a request has one each of id, inputs, deadline_ms and max_age_ms, and no {}",
         in_quotes(member.key()));
  }
}

std::string RequestBody::digest(const Vault& vault) const {
  std::string text;
  text.reserve(1024);
  inputs->append_canonical(text);
  return std::string(vault.digest({"request", id, text}).view(Entry::kKeyBytes));
}

}  // namespace tael::decision
