// Several requests for one decision that come, and are answered, together.

#include "base/error.h"
#include "service/decision_service.h"

namespace tael::service {
namespace {

constexpr size_t kMostRequestsInBatch = 1000;

struct DecisionBatch {
  std::vector<decision::RequestBody> bodies;
  std::vector<DecisionService::BatchItem> items;
  std::atomic<size_t> unanswered = 0;
  DecisionService::BatchReplied replied;

  void answer(size_t index, decision::Reply reply) {
    items[index].reply = std::move(reply);
    finish_one();
  }
  void finish_one() {
    if (--unanswered == 0) replied({}, std::move(items));
  }
};

// A request that cannot be read gets its refusal at once, and no body.
void read_batch(std::string_view text, DecisionBatch& batch) {
  JsonDocument document;
  const JsonValue& whole = document.parse(text).as_object("the request");
  const JsonValue* requests = whole.find("requests");
  if (requests == nullptr || whole.size() > 1)
    fail(ErrorCode::InvalidArgument, R"(a batch is {{"requests": [...]}})");
  if (requests->as_array("'requests'").size() > kMostRequestsInBatch)
    fail(ErrorCode::InvalidArgument, "a batch has at most {} requests", kMostRequestsInBatch);
  for (const JsonValue& request : *requests) {
    DecisionService::BatchItem& item = batch.items.emplace_back();
    decision::RequestBody& body = batch.bodies.emplace_back();
    item.reply.status = attempt([&] {
      if (const JsonValue* id = request.as_object("a request").find("id"))
        item.id = decision::RequestBody::read_id(*id);
      body = decision::RequestBody::read(request);
    });
  }
}

// Then the order of requests matters.
bool has_windows(const decision::Deployment& deployment) {
  return std::ranges::any_of(deployment.all(),
                             [](const auto& version) { return !version->series_ids().empty(); });
}

}  // namespace

void DecisionService::decide_batch(const std::string& name, const Caller& caller,
                                   std::string_view body, BatchReplied replied) {
  const auto batch = std::make_shared<DecisionBatch>();
  batch->replied = std::move(replied);
  const auto decide_each = [this, name, caller, body, batch] {
    bool is_in_order = false;
    const Status status = attempt([&] {
      is_in_order = has_windows(*engine_.find(name));
      read_batch(body, *batch);
    });
    if (!status.ok()) return batch->replied(status, {});
    batch->unanswered = batch->items.size() + 1;
    for (size_t i = 0; i < batch->bodies.size(); ++i) {
      if (batch->bodies[i].inputs == nullptr) {
        batch->finish_one();
        continue;
      }
      submit(name, caller, {.typed = &batch->bodies[i]}, is_in_order,
             [batch, i](decision::Reply reply) { batch->answer(i, std::move(reply)); });
    }
    batch->finish_one();
  };
  if (!enqueue(caller.tenant, decide_each))
    batch->replied({Status::Unavailable, "the queue is full", std::chrono::milliseconds(100)}, {});
}

}  // namespace tael::service
