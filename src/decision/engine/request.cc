#include "decision/engine/request.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hex.h"
#include "base/strings.h"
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

std::string read_id(const JsonValue& member) {
  const bool is_whole = member.to_number<int64_t>().has_value();
  const std::string_view id = is_whole ? member.text() : member.as_string("'id'");
  if (id.empty() || id.size() > RequestBody::kLongestId)
    fail(ErrorCode::InvalidArgument, "'id' must have 1 to {} bytes", RequestBody::kLongestId);
  return std::string(id);
}

void append_canonical(const JsonValue& value, std::string& text) {
  text += static_cast<char>(value.kind());
  if (value.is(JsonValue::Kind::Number)) {
    text += Packed(std::bit_cast<int64_t>(*value.to_number<double>()));
  } else if (value.is(JsonValue::Kind::Array)) {
    text += Packed(std::ssize(value));
    for (const JsonValue& element : value) append_canonical(element, text);
  } else if (value.is(JsonValue::Kind::Object)) {
    std::vector<const JsonValue*> members;
    members.reserve(value.size());
    for (const JsonValue& member : value) {
      if (!member.is(JsonValue::Kind::Null)) members.push_back(&member);
    }
    std::ranges::sort(members, {}, &JsonValue::key);
    text += Packed(std::ssize(members));
    for (const JsonValue* member : members) {
      text.append(Packed(std::ssize(member->key()))).append(member->key());
      append_canonical(*member, text);
    }
  } else {
    text.append(Packed(std::ssize(value.text()))).append(value.text());
  }
}

}  // namespace

RequestBody RequestBody::parse(std::string_view text) {
  thread_local JsonDocument document;
  document.shrink();
  const JsonValue& object = document.parse(text).as_object("the request");
  RequestBody body{.inputs = object.find("inputs")};
  if (body.inputs == nullptr)
    fail(ErrorCode::InvalidArgument, R"(a request is {{"id": "...", "inputs": {{...}}}})");
  body.inputs->as_object("'inputs'");
  for (const JsonValue& member : object) {
    if (&member == body.inputs || member.is(JsonValue::Kind::Null)) continue;
    if (member.key() == "id") {
      body.id = read_id(member);
    } else if (member.key() == "deadline_ms") {
      body.deadline = read_milliseconds(member);
    } else if (member.key() == "max_age_ms") {
      body.max_age = read_milliseconds(member);
    } else {
      fail(ErrorCode::InvalidArgument,
           "a request has one each of id, inputs, deadline_ms and max_age_ms, and no {}",
           in_quotes(member.key()));
    }
  }
  if (body.id.empty()) body.id = to_hex(random_bytes(16));
  return body;
}

std::string RequestBody::digest(const Vault& vault) const {
  std::string text;
  text.reserve(1024);
  append_canonical(*inputs, text);
  return std::string(vault.digest({"request", id, text}).view(Entry::kKeyBytes));
}

}  // namespace tael::decision
