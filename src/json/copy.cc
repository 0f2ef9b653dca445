#include "json/copy.h"

namespace tael {

void copy_json(const JsonValue& value, JsonWriter& json) {
  if (value.is(JsonValue::Kind::Array)) {
    json.begin_array();
    for (const JsonValue& element : value) copy_json(element, json);
    json.end_array();
  } else if (value.is(JsonValue::Kind::Object)) {
    json.begin_object();
    for (const JsonValue& member : value) copy_json(member, json.key(member.key()));
    json.end_object();
  } else if (value.is(JsonValue::Kind::String)) {
    json.value(value.text());
  } else {
    json.raw(value.is(JsonValue::Kind::Null) ? "null" : value.text());
  }
}

}  // namespace tael
