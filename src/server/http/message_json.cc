#include "server/http/message_json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include "json/writer.h"

namespace tael::server::http {
namespace {

namespace protobuf = google::protobuf;
using Field = protobuf::FieldDescriptor;

void write_message(const protobuf::Message& message, JsonWriter& json);

// `index` is of an element, where the field is repeated.
void write_value(const protobuf::Message& message, const Field* field, int index,
                 JsonWriter& json) {
  using R = protobuf::Reflection;
  const R& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field->is_repeated() ? (reflection.*repeated)(message, field, index)
                                : (reflection.*single)(message, field);
  };
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32: json.value(get(&R::GetInt32, &R::GetRepeatedInt32)); break;
    case Field::CPPTYPE_INT64: json.value(get(&R::GetInt64, &R::GetRepeatedInt64)); break;
    case Field::CPPTYPE_UINT32: json.value(get(&R::GetUInt32, &R::GetRepeatedUInt32)); break;
    case Field::CPPTYPE_UINT64: json.value(get(&R::GetUInt64, &R::GetRepeatedUInt64)); break;
    case Field::CPPTYPE_DOUBLE: json.value(get(&R::GetDouble, &R::GetRepeatedDouble)); break;
    case Field::CPPTYPE_FLOAT: json.value(get(&R::GetFloat, &R::GetRepeatedFloat)); break;
    case Field::CPPTYPE_BOOL: json.value(get(&R::GetBool, &R::GetRepeatedBool)); break;
    case Field::CPPTYPE_STRING: json.value(get(&R::GetString, &R::GetRepeatedString)); break;
    case Field::CPPTYPE_ENUM: json.value(get(&R::GetEnum, &R::GetRepeatedEnum)->name()); break;
    case Field::CPPTYPE_MESSAGE:
      write_message(field->is_repeated() ? reflection.GetRepeatedMessage(message, field, index)
                                         : reflection.GetMessage(message, field),
                    json);
  }
}

void write_map_entry(const protobuf::Message& entry, JsonWriter& json) {
  const Field* key = entry.GetDescriptor()->map_key();
  const protobuf::Reflection& reflection = *entry.GetReflection();
  json.key(key->cpp_type() == Field::CPPTYPE_STRING
               ? reflection.GetString(entry, key)
               : std::to_string(reflection.GetUInt64(entry, key)));
  write_value(entry, entry.GetDescriptor()->map_value(), 0, json);
}

void write_message(const protobuf::Message& message, JsonWriter& json) {
  const protobuf::Reflection& reflection = *message.GetReflection();
  json.begin_object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    if (field->has_presence() && !reflection.HasField(message, field)) continue;
    json.key(field->name());
    if (field->is_map()) {
      json.begin_object();
      for (int index = 0; index < reflection.FieldSize(message, field); ++index)
        write_map_entry(reflection.GetRepeatedMessage(message, field, index), json);
      json.end_object();
    } else if (field->is_repeated()) {
      json.begin_array();
      for (int index = 0; index < reflection.FieldSize(message, field); ++index)
        write_value(message, field, index, json);
      json.end_array();
    } else {
      write_value(message, field, 0, json);
    }
  }
  json.end_object();
}

}  // namespace

std::string to_json(const protobuf::Message& message) {
  std::string text;
  JsonWriter json(text);
  write_message(message, json);
  return text;
}

}  // namespace tael::server::http
