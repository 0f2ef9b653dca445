#include "base/version.h"
#include "native/arrays.h"
#include "native/bindings.h"
#include "native/frames.h"

namespace tael::python {
namespace {

const char* exception_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument: return "InputError";
    case ErrorCode::InvalidModel:
    case ErrorCode::Unsupported: return "ModelError";
    case ErrorCode::NotFound: return "NotFoundError";
    default: return "Error";
  }
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("tael._errors").attr(exception_name(error.code()));
    PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
  }
}

}  // namespace
}  // namespace tael::python

NB_MODULE(_native, module) {
  using namespace tael::python;
  import_numpy();
  nb::set_leak_warnings(false);  // Programs may end with a model alive.
  nb::register_exception_translator(translate_error);
  module.attr("version") = to_str(tael::version());
  bind_frames(module);
  bind_model(module);
  bind_graph_builder(module);
  bind_model_jobs(module);
  bind_stream(module);
}
