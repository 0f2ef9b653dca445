#include "decision/engine/shadows.h"

#include <algorithm>

#include <sys/resource.h>
#include <unistd.h>

#include "decision/engine/live_lists.h"
#include "decision/engine/steps.h"
#include "decision/folder/record.h"

namespace tael::decision {
namespace {

bool sees_same_events(const Shadows::Case& decided, const Version& shadow) {
  return decided.answered_by->separates_tenants() == shadow.separates_tenants();
}

}  // namespace

Shadows::Shadows(Store& store, DecisionLog& log, const Vault& vault, Redis* redis)
    : store_(store), log_(log), vault_(vault), lookups_(redis), thread_([this] {
        run_until_finished();
      }) {}

void Shadows::offer(Case decided) {
  constexpr size_t kMostWaiting = 4096;
  constexpr size_t kMostBytes = 32 << 20;
  const std::lock_guard lock(mutex_);
  if (is_finished_ || waiting_.size() == kMostWaiting || waiting_bytes_ > kMostBytes) {
    counts_->dropped += decided.deployment->shadows.size();
    return;
  }
  waiting_bytes_ += decided.body.inputs->bytes();
  waiting_.push_back(std::move(decided));
  wake_.notify_one();
}

void Shadows::finish() {
  {
    const std::lock_guard lock(mutex_);
    is_finished_ = true;
    wake_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
}

void Shadows::run_until_finished() {
  setpriority(PRIO_PROCESS, gettid(), 19);
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return is_finished_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const Case decided = std::move(waiting_.front());
    waiting_.pop_front();
    waiting_bytes_ -= decided.body.inputs->bytes();
    lock.unlock();
    for (const auto& shadow : decided.deployment->shadows)
      counts_->failed += attempt([&] { run(decided, *shadow); }).ok() ? 0 : 1;
  }
}

void Shadows::settle_windows(const Case& decided, const Version& shadow, Operation& operation,
                             Frame& frame) {
  const std::vector<Window>& theirs = decided.answered_by->decision().features.windows;
  shadow.add_event(0, frame, operation);
  const std::vector<Version::WindowRead> window_reads = shadow.add_reads(frame, operation);
  for (size_t i = 0; i < window_reads.size(); ++i) {
    const Window& window = shadow.decision().features.windows[i];
    const auto same = std::ranges::find(theirs, window.definition, &Window::definition);
    if (same != theirs.end() && sees_same_events(decided, shadow) && window.is_fixed()) {
      const auto& [value, text, origin] = decided.windows[same - theirs.begin()];
      frame.values[window.slot] = text ? Value::of_string(*text) : value;
      frame.origins[window.slot] = origin;
    } else if (window_reads[i].access) {
      shadow.peek_window(i, window_reads[i], operation, store_, frame);
    }
  }
}

void Shadows::settle_subgraphs(const Case& decided, const Version& shadow,
                               const Operation& operation, Frame& frame) {
  for (const Subgraph& subgraph : shadow.decision().features.subgraphs) {
    if (const auto same = decided.samples.find(subgraph.definition);
        same != decided.samples.end() && sees_same_events(decided, shadow)) {
      frame.values[subgraph.slot] = Value::of_string(same->second.first);
      frame.origins[subgraph.slot] = same->second.second;
    } else {
      peek_at_subgraph(shadow, subgraph, store_, operation, frame);
    }
  }
}

void Shadows::run(const Case& decided, const Version& shadow) {
  const RequestBody& body = decided.body;
  const ListsAsOf lists(decided.deployment->lists->edits(), decided.list_moment);
  const Pool<Evaluator>::Loan evaluator = shadow.borrow();
  Frame& frame = evaluator->frame();
  evaluator->read_inputs(*body.inputs, decided.time, [](std::string_view) { return true; });
  Operation operation = shadow.start_operation(0, body, decided.tenant);
  operation.time = frame.time = decided.time;
  operation.event_key = decided.event_key;

  fetch_lookups(shadow.decision(), body, lookups_, kNever, frame);
  evaluator->finish(Stage::Lookups);
  settle_windows(decided, shadow, operation, frame);
  settle_subgraphs(decided, shadow, operation, frame);
  fetch_calls(*evaluator, body, *decided.inquiry, kNever);
  evaluator->finish(Stage::Windows);
  evaluator->run_models_alone();
  if (evaluator->decide({}, [] { return std::optional<CachedScore>(); }).is_refusal()) {
    ++counts_->failed;
    return;
  }
  std::string record;
  const size_t answer_size = write_record(
      *evaluator, {.id = body.id, .tenant = decided.tenant, .lists = decided.list_moment}, record);
  Entry entry = make_entry(*evaluator, operation, record, answer_size, vault_);
  entry.kind = EntryKind::Shadow;
  const auto count = [counts = counts_](const Status& status) {
    ++(status.ok() ? counts->recorded : counts->failed);
  };
  log_.record_shadow(std::move(operation), std::move(entry), count);
}

}  // namespace tael::decision
