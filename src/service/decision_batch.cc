// Several requests for one decision that come, and are answered, together.

#include <map>
#include <set>

#include "base/error.h"
#include "service/decision_service.h"

namespace tael::service {
namespace {

constexpr size_t kMostRequestsInBatch = 1000;

// Then the order of requests matters.
bool has_windows(const decision::Deployment& deployment) {
  return std::ranges::any_of(deployment.all(),
                             [](const auto& version) { return !version->series_ids().empty(); });
}

// How many requests can call their sources at once. More would only spend their timeouts waiting
// for a connection, and then trip the breaker for everybody.
size_t room_in_sources(const decision::Deployment& deployment) {
  size_t room = SIZE_MAX;
  for (const auto& version : {deployment.live, deployment.canary}) {
    if (version == nullptr) continue;
    std::map<const decision::Source*, std::set<std::vector<std::string>>> calls;
    for (const decision::Lookup& lookup : version->decision().features.lookups) {
      if (lookup.call) calls[lookup.call->source.get()].insert(lookup.call->text);
    }
    for (const auto& [source, texts] : calls)
      room = std::min(room, source->connections / texts.size());
  }
  return room;
}

}  // namespace

struct DecisionService::Batch {
  Batch(std::string its_name, bool has_events, Caller its_caller, BatchReplied its_replied)
      : name(std::move(its_name)),
        are_events(has_events),
        caller(std::move(its_caller)),
        replied(std::move(its_replied)) {}

  const std::string name;
  const bool are_events;
  const Caller caller;
  const BatchReplied replied;
  bool is_in_order = true;
  bool is_paced = false;  // Each answer then makes room for another request.
  std::vector<decision::RequestBody> bodies;
  std::vector<BatchItem> items;
  std::atomic<size_t> next = 0;
  std::atomic<size_t> unanswered = 0;

  // A request that cannot be read gets its refusal at once, and no body.
  void read(std::string_view text) {
    JsonDocument document;
    const JsonValue& whole = document.parse(text).as_object("the request");
    const JsonValue* requests = whole.find("requests");
    if (requests == nullptr || whole.size() > 1)
      fail(ErrorCode::InvalidArgument, R"(a batch is {{"requests": [...]}})");
    if (requests->as_array("'requests'").size() > kMostRequestsInBatch)
      fail(ErrorCode::InvalidArgument, "a batch has at most {} requests", kMostRequestsInBatch);
    for (const JsonValue& request : *requests) {
      BatchItem& item = items.emplace_back();
      decision::RequestBody& body = bodies.emplace_back();
      item.reply.status = attempt([&] {
        if (const JsonValue* id = request.as_object("a request").find("id"))
          item.id = decision::RequestBody::read_id(*id);
        body = decision::RequestBody::read(request);
      });
    }
  }

  void answer(size_t index, decision::Reply reply) {
    items[index].reply = std::move(reply);
    finish_one();
  }
  void finish_one() {
    if (--unanswered == 0) replied({}, std::move(items));
  }
};

void DecisionService::decide_batch(const std::string& name, const Caller& caller,
                                   std::string_view body, BatchReplied replied) {
  submit_batch(std::make_shared<Batch>(name, false, caller, std::move(replied)), 1,
               [body](Batch& batch) { batch.read(body); });
}

void DecisionService::take_each(const std::string& name, bool are_events, const Caller& caller,
                                std::vector<decision::RequestBody> bodies, size_t batches,
                                BatchReplied replied) {
  const auto fill = [bodies = std::move(bodies)](Batch& batch) {
    batch.bodies = bodies;
    batch.items.resize(bodies.size());
  };
  submit_batch(std::make_shared<Batch>(name, are_events, caller, std::move(replied)), batches,
               fill);
}

void DecisionService::submit_batch(const std::shared_ptr<Batch>& batch, size_t batches,
                                   std::function<void(Batch&)> read) {
  const auto begin = [this, batch, batches, read = std::move(read)] {
    size_t room = SIZE_MAX;
    const Status status = attempt([&] {
      if (!batch->are_events) {
        const auto deployment = engine_.find(batch->name);
        batch->is_in_order = has_windows(*deployment);
        if (!batch->is_in_order) room = std::max<size_t>(room_in_sources(*deployment) / batches, 1);
      }
      read(*batch);
    });
    if (!status.ok()) return batch->replied(status, {});
    batch->is_paced = room < batch->bodies.size();
    batch->unanswered = batch->items.size() + 1;
    for (size_t i = 0; i < std::min(room, batch->bodies.size()); ++i) submit_next(batch);
    batch->finish_one();
  };
  // Those that keep their order may wait for sources and for a model's batches.
  if (!workers_.enqueue(batch->caller.tenant, [this, begin] { workers_.while_waiting(begin); }))
    batch->replied({Status::Unavailable, "the queue is full", std::chrono::milliseconds(100)}, {});
}

// A request's deadline counts from its turn, as it must not pay for those before it.
void DecisionService::submit_next(const std::shared_ptr<Batch>& batch) {
  size_t i = batch->next++;
  for (; i < batch->bodies.size(); i = batch->next++) {
    if (batch->bodies[i].inputs == nullptr)
      batch->finish_one();
    else if (stopping_)
      batch->answer(i, {{Status::Unavailable, "the server is stopping"}});
    else
      break;
  }
  if (i >= batch->bodies.size()) return;
  const auto answer = [this, batch, i](decision::Reply reply) {
    if (stopping_)
      submit_next(batch);  // It refuses the rest, for which there may be no workers.
    else if (batch->is_paced)
      workers_.resume(batch->caller.tenant, [this, batch] { submit_next(batch); });
    batch->answer(i, std::move(reply));
  };
  const decision::Request request{.typed = &batch->bodies[i]};
  Caller caller = batch->caller;
  if (batch->is_in_order || batch->is_paced) caller.received = Clock::now();
  if (batch->are_events)
    submit_event(batch->name, caller, request, true, answer);
  else
    submit(batch->name, caller, request, batch->is_in_order, answer);
}

}  // namespace tael::service
