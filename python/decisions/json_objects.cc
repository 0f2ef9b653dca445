#include "decisions/json_objects.h"

#include "json/document.h"

namespace tael::python {
namespace {

namespace nb = nanobind;

nb::object text_object(std::string_view text) { return nb::str(text.data(), text.size()); }

nb::object object_of(const JsonValue& json) {
  using enum JsonValue::Kind;
  switch (json.kind()) {
    case Null: return nb::none();
    case Bool: return nb::bool_(json.text() == "true");
    case String: return text_object(json.text());
    case Number:
      if (json.text().find_first_not_of("-0123456789") != std::string_view::npos)
        return nb::float_(*json.to_number<double>());
      if (const std::optional<int64_t> whole = json.to_number<int64_t>()) return nb::int_(*whole);
      return nb::int_(nb::handle(text_object(json.text())));
    case Array: {
      nb::list items;
      for (const JsonValue& item : json) items.append(object_of(item));
      return items;
    }
    case Object: break;
  }
  nb::dict members;
  for (const JsonValue& member : json) members[text_object(member.key())] = object_of(member);
  return members;
}

}  // namespace

nanobind::object objects_of_json(std::string_view text) {
  // Making an object can start the garbage collector, and a finalizer that it runs can come here
  // again. So the thread's document is taken away while it is in use.
  thread_local std::unique_ptr<JsonDocument> idle;
  std::unique_ptr<JsonDocument> document =
      idle ? std::move(idle) : std::make_unique<JsonDocument>();
  nb::object objects = object_of(document->parse(text));
  idle = std::move(document);
  return objects;
}

}  // namespace tael::python
