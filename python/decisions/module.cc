// A module of its own, so that a program that only scores loads no database.

#include "decisions/bindings.h"
#include "native/frames.h"

NB_MODULE(_decisions, module) {
  nanobind::module_::import_("tael._native");  // It translates errors.
  tael::python::bind_frames(module);
  tael::python::bind_decision(module);
  tael::python::bind_decision_jobs(module);
}
