// A decision that changes nothing. It reads what a real one would, and claims no id, adds no event
// and leaves no record.

#include "decision/engine/decision_engine.h"
#include "decision/engine/steps.h"
#include "decision/folder/record.h"

namespace tael::decision {
namespace {

void peek_at_windows(const Version& version, const RequestBody& body, std::string_view tenant,
                     Stores& stores, Frame& frame) {
  // An id of its own keeps it from being taken for the event of a decision that was made.
  Operation operation =
      version.start_operation(0, {.id = RequestBody::random_id(), .inputs = body.inputs}, tenant);
  operation.time = frame.time;
  const std::optional<int32_t> time_slot = version.decision().features.requests().time_slot;
  if (!time_slot || !frame.values[*time_slot].is_present())
    operation.latest_arrival = std::max(frame.time, stores.latest_arrival());

  Store& store = stores.store();
  version.add_event(0, frame, operation);
  const std::vector<Version::WindowRead> window_reads = version.add_reads(frame, operation);
  for (size_t i = 0; i < window_reads.size(); ++i) {
    if (window_reads[i].access) version.peek_window(i, window_reads[i], operation, store, frame);
  }
  for (const Subgraph& subgraph : version.decision().features.subgraphs)
    peek_at_subgraph(version, subgraph, store, operation, frame);
}

}  // namespace

Reply DecisionEngine::dry_run(const Deployment& deployment, const Request& request,
                              const DryRun& options) {
  const RequestBody body = request.read();
  const Version* version = options.version.empty() ? &deployment.answering(body)
                                                   : deployment.find(options.version).get();
  if (version == nullptr)
    fail(ErrorCode::NotFound, "no version {} is in service", in_quotes(options.version));
  admit_tenant(*version, request.tenant, false);

  const Pool<Evaluator>::Loan evaluator = version->borrow();
  Frame& frame = evaluator->frame();
  const int64_t now = wall_time();
  const ListMoment list_moment = deployment.lists->now();
  const ListsAsOf lists(deployment.lists->edits(), list_moment);
  evaluator->read_inputs(*body.inputs, now, [&](std::string_view name) {
    return deployment.knows_field(nullptr, name);
  });
  if (frame.time > now) version->check_lead(frame.time);

  const FeatureSet& features = version->decision().features;
  if (!features.lookups.empty())
    fetch_lookups(version->decision(), body, stores_.lookups(), request.deadline, frame);
  evaluator->finish(Stage::Lookups);
  if (!features.series.empty()) peek_at_windows(*version, body, request.tenant, stores_, frame);
  fetch_calls(*evaluator, body, Inquiry(stores_.sources()), request.deadline);
  evaluator->finish(Stage::Windows);
  const Verdict& verdict = evaluator->decide({}, [] { return std::optional<CachedScore>(); });
  if (verdict.is_refusal()) return {refusal_for(*verdict.failure)};

  Reply reply;
  reply.answer.reserve(512);
  if (options.gives_record)
    write_record(*evaluator, {body.id, request.tenant, {}, list_moment}, reply.answer);
  else
    write_answer(*evaluator, body.id, reply.answer);
  if (options.says_so) reply.answer.insert(1, R"("dry_run":true,)");
  return reply;
}

}  // namespace tael::decision
