#include "jobs/open_decision.h"

#include <future>

#include "api/backends.h"

namespace tael {
namespace {

std::string answer_of(decision::Reply reply) {
  const Status::Code code = reply.status.code;
  if (code == Status::Ok) return std::move(reply.answer);
  const bool is_ours = code == Status::Unavailable || code == Status::Internal;
  throw Error(is_ours ? ErrorCode::Unavailable : ErrorCode::InvalidArgument, reply.status.message);
}

}  // namespace

OpenDecision::OpenDecision(const std::string& folder, const decision::StoreOptions& stores,
                           std::string tenant, const std::string& device)
    : tenant_(std::move(tenant)) {
  if (stores.state.path.empty() && !stores.state.key_file.empty())
    fail(ErrorCode::InvalidArgument, "key_file needs state");
  engine_ = std::make_unique<decision::DecisionEngine>(stores, make_backend(parse_device(device)));
  deployment_ = engine_->open(folder);
  const decision::FeatureSet& features = deployment_->live->decision().features;
  uses_no_store_ = stores.state.path.empty() && features.series.empty() && features.lookups.empty();
}

std::string OpenDecision::decide(const decision::RequestBody& body) {
  const std::shared_lock lock(mutex_);
  const decision::Request request{.tenant = tenant_, .typed = &body};
  decision::DecisionEngine& open_engine = engine();
  // With nothing to keep, a decision is its dry run, which needs no digests and no transaction.
  return answer_of(uses_no_store_ && !body.deadline
                       ? open_engine.dry_run(*deployment_, request, {.says_so = false})
                       : open_engine.decide(deployment_, request));
}

std::string OpenDecision::add_event(const std::string& name, const decision::RequestBody& body) {
  const std::shared_lock lock(mutex_);
  const auto promise = std::make_shared<std::promise<decision::Reply>>();
  engine().add_event(name, {.tenant = tenant_, .typed = &body},
                     [promise](decision::Reply reply) { promise->set_value(std::move(reply)); });
  return answer_of(promise->get_future().get());
}

DecideTotals OpenDecision::decide_table(DecideJob job) {
  const std::shared_lock lock(mutex_);
  job.tenant = tenant_;
  job.reading.ids_are_kept = true;
  job.reading.id_scope = decision::RequestBody::of(std::nullopt, {}).id;  // That is a random one.
  return tael::decide_table(engine(), deployment_, job, [](const DecidedRow& /*row*/) {});
}

void OpenDecision::close() {
  const std::lock_guard lock(mutex_);
  deployment_.reset();
  engine_.reset();
}

decision::DecisionEngine& OpenDecision::engine() const {
  if (!engine_) fail(ErrorCode::InvalidArgument, "the decision has been closed");
  return *engine_;
}

}  // namespace tael
