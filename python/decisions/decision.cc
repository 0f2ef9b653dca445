#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "decisions/bindings.h"
#include "decisions/json_objects.h"
#include "jobs/open_decision.h"

namespace tael::python {
namespace {

namespace nb = nanobind;

std::string_view utf8_of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (characters != nullptr) return {characters, static_cast<size_t>(size)};
  PyErr_Clear();
  fail(ErrorCode::InvalidArgument, "an input's name and its text must be strings of valid Unicode");
}

decision::Inputs read_members(const nb::dict& given, const nb::callable& plain, int depth);

// `plain` turns a value of any other type into one of those that are known here.
void push_object(nb::handle value, const nb::callable& plain, int depth, decision::Inputs& inputs) {
  using Kind = decision::GivenValue::Kind;
  PyObject* object = value.ptr();
  if (depth > JsonDocument::kMaxDepth)
    fail(ErrorCode::InvalidArgument, "an input is nested more than {} deep",
         JsonDocument::kMaxDepth);
  if (value.is_none()) {
    inputs.push({});
  } else if (PyBool_Check(object)) {
    inputs.push({Kind::Bool, 0, object == Py_True ? "true" : "false"});
  } else if (PyFloat_Check(object) || PyLong_Check(object)) {
    double number = 0;
    if (!nb::try_cast(value, number))
      fail(ErrorCode::InvalidArgument, "an input is too large a number");
    inputs.push({Kind::Number, number});
  } else if (PyUnicode_Check(object)) {
    inputs.push({Kind::String, 0, utf8_of(value)});
  } else if (PyList_Check(object) || PyTuple_Check(object)) {
    const nb::tuple elements(value);  // A copy, which no other thread can shorten.
    inputs.push_array(static_cast<int64_t>(elements.size()));
    for (const nb::handle element : elements) push_object(element, plain, depth + 1, inputs);
  } else if (PyDict_Check(object)) {
    inputs.push_object(read_members(nb::borrow<nb::dict>(value), plain, depth + 1));
  } else {
    push_object(plain(value), plain, depth + 1, inputs);
  }
}

decision::Inputs read_members(const nb::dict& given, const nb::callable& plain, int depth) {
  decision::Inputs inputs;
  inputs.reserve(40 * given.size());
  for (const auto [name, value] : given) {
    inputs.push_name(utf8_of(name));
    // While `plain` runs, another thread could take the value out of the dictionary.
    push_object(nb::borrow(value), plain, depth, inputs);
  }
  return inputs;
}

decision::RequestBody read_request(const nb::dict& given, std::optional<std::string_view> id,
                                   const nb::callable& plain) {
  return decision::RequestBody::of(id, read_members(given, plain, 0));
}

nb::object decide(OpenDecision& self, const nb::dict& inputs, std::optional<std::string_view> id,
                  const nb::callable& plain) {
  const decision::RequestBody body = read_request(inputs, id, plain);
  std::string answer;
  {
    const nb::gil_scoped_release unlocked;
    answer = self.decide(body);
  }
  return objects_of_json(answer);
}

void add_event(OpenDecision& self, const std::string& name, const nb::dict& inputs,
               std::optional<std::string_view> id, const nb::callable& plain) {
  const decision::RequestBody body = read_request(inputs, id, plain);
  const nb::gil_scoped_release unlocked;
  self.add_event(name, body);
}

void open_decision(OpenDecision* self, const std::string& folder, const std::string& tenant,
                   const std::string& device, const nb::dict& settings) {
  Keywords keywords(settings);
  const decision::StoreOptions stores = take_stores(keywords);
  keywords.finish();
  const nb::gil_scoped_release unlocked;
  new (self) OpenDecision(folder, stores, tenant, device);
}

}  // namespace

void bind_decision(nanobind::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<OpenDecision>(module, "OpenDecision")
      .def("__init__", open_decision)
      .def("decide", decide, nb::arg(), nb::arg().none(), nb::arg())
      .def("add_event", add_event, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("close", &OpenDecision::close, Unlocked());
}

}  // namespace tael::python
