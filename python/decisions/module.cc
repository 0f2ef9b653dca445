// A module of its own, so that a program that only scores loads no database.

#include <future>
#include <shared_mutex>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "api/backends.h"
#include "decision/engine/decision_engine.h"

namespace tael::python {
namespace {

namespace nb = nanobind;

std::string answer_of(decision::Reply reply) {
  using Status = Status;
  const Status::Code code = reply.status.code;
  if (code == Status::Ok) return std::move(reply.answer);
  const bool is_ours = code == Status::Unavailable || code == Status::Internal;
  throw Error(is_ours ? ErrorCode::Unavailable : ErrorCode::InvalidArgument, reply.status.message);
}

// One decision folder in service. No member needs the interpreter's lock.
class OpenDecision {
 public:
  OpenDecision(const std::string& folder, const decision::StoreOptions& stores,
               const std::string& device)
      : engine_(
            std::make_unique<decision::DecisionEngine>(stores, make_backend(parse_device(device)))),
        deployment_(engine_->open(folder)) {}

  std::string decide(const std::string& body, const std::string& tenant) {
    const std::shared_lock lock(mutex_);
    return answer_of(engine().decide(deployment_, {body, tenant}));
  }

  void add_event(const std::string& name, const std::string& body, const std::string& tenant) {
    const std::shared_lock lock(mutex_);
    const auto promise = std::make_shared<std::promise<decision::Reply>>();
    engine().add_event(name, {body, tenant},
                       [promise](decision::Reply reply) { promise->set_value(std::move(reply)); });
    answer_of(promise->get_future().get());
  }

  void close() {
    const std::lock_guard lock(mutex_);
    deployment_.reset();
    engine_.reset();
  }

 private:
  decision::DecisionEngine& engine() const {
    if (!engine_) fail(ErrorCode::InvalidArgument, "the decision has been closed");
    return *engine_;
  }

  std::shared_mutex mutex_;
  std::unique_ptr<decision::DecisionEngine> engine_;
  decision::DecisionEngine::DeploymentPtr deployment_;
};

void open_decision(OpenDecision* self, const std::string& folder, const std::string& state,
                   const std::string& key_file, const std::string& redis,
                   const std::string& password, const std::string& device) {
  const auto warn = [](const std::string& message) { fmt::print(stderr, "tael: {}\n", message); };
  new (self) OpenDecision(
      folder, {.state = {state, key_file}, .redis = {redis, password}, .warn = warn}, device);
}

}  // namespace
}  // namespace tael::python

NB_MODULE(_decisions, module) {
  using namespace tael::python;
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::module_::import_("tael._native");  // It translates errors.
  nb::class_<OpenDecision>(module, "OpenDecision")
      .def("__init__", open_decision, Unlocked())
      .def("decide", &OpenDecision::decide, Unlocked())
      .def("add_event", &OpenDecision::add_event, Unlocked())
      .def("close", &OpenDecision::close, Unlocked());
}
