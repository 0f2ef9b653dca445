#include <nanobind/stl/optional.h>

#include "decisions/bindings.h"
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
  } else {
    push_object(plain(value), plain, depth + 1, inputs);
  }
}

void read_request(decision::RequestBody* self, const nb::dict& given,
                  const std::optional<std::string>& id, const nb::callable& plain) {
  decision::Inputs inputs;
  for (const auto [name, value] : given) {
    inputs.push_name(utf8_of(name));
    push_object(value, plain, 0, inputs);
  }
  new (self) decision::RequestBody(decision::RequestBody::of(id, std::move(inputs)));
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
  nb::class_<decision::RequestBody>(module, "Request")
      .def("__init__", read_request, nb::arg(), nb::arg().none(), nb::arg());
  nb::class_<OpenDecision>(module, "OpenDecision")
      .def("__init__", open_decision)
      .def("decide", &OpenDecision::decide, Unlocked())
      .def("add_event", &OpenDecision::add_event, Unlocked())
      .def("close", &OpenDecision::close, Unlocked());
}

}  // namespace tael::python
