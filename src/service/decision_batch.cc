// Several requests for one decision that come, and are answered, together.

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

}  // namespace

struct DecisionService::Batch {
  std::vector<decision::RequestBody> bodies;
  std::vector<BatchItem> items;
  std::atomic<size_t> unanswered = 0;
  BatchReplied replied;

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
  submit_batch(name, false, caller, [body](Batch& batch) { batch.read(body); }, std::move(replied));
}

void DecisionService::take_each(const std::string& name, bool are_events, const Caller& caller,
                                std::vector<decision::RequestBody> bodies, BatchReplied replied) {
  const auto fill = [bodies = std::move(bodies)](Batch& batch) {
    batch.bodies = bodies;
    batch.items.resize(bodies.size());
  };
  submit_batch(name, are_events, caller, fill, std::move(replied));
}

void DecisionService::submit_batch(const std::string& name, bool are_events, const Caller& caller,
                                   std::function<void(Batch&)> read, BatchReplied replied) {
  const auto batch = std::make_shared<Batch>();
  batch->replied = std::move(replied);
  const auto submit_each = [this, name, are_events, caller, read = std::move(read), batch] {
    bool is_in_order = true;
    const Status status = attempt([&] {
      if (!are_events) is_in_order = has_windows(*engine_.find(name));
      read(*batch);
    });
    if (!status.ok()) return batch->replied(status, {});
    batch->unanswered = batch->items.size() + 1;
    for (size_t i = 0; i < batch->bodies.size(); ++i) {
      const decision::Request request{.typed = &batch->bodies[i]};
      const auto answer = [batch, i](decision::Reply reply) { batch->answer(i, std::move(reply)); };
      // One that waits for those before it has its deadline from when its turn comes.
      Caller each = caller;
      if (is_in_order) each.received = Clock::now();
      if (request.typed->inputs == nullptr)
        batch->finish_one();
      else if (are_events)
        submit_event(name, each, request, true, answer);
      else
        submit(name, each, request, is_in_order, answer);
    }
    batch->finish_one();
  };
  // Those that keep their order may wait for sources and for a model's batches.
  if (!workers_.enqueue(caller.tenant,
                        [this, submit_each] { workers_.while_waiting(submit_each); }))
    batch->replied({Status::Unavailable, "the queue is full", std::chrono::milliseconds(100)}, {});
}

}  // namespace tael::service
