#include "decision/desk/shadows.h"

#include <algorithm>

#include <sys/resource.h>
#include <unistd.h>

#include "decision/desk/steps.h"
#include "decision/folder/record.h"

namespace tael::decision {

Shadows::Shadows(Store& store, EmbeddedStore& log, const Vault& vault, Redis* redis)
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
  waiting_bytes_ += decided.body.size();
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
    waiting_bytes_ -= decided.body.size();
    lock.unlock();
    for (const auto& shadow : decided.deployment->shadows)
      counts_->failed += serving::attempt([&] { run(decided, *shadow); }).ok() ? 0 : 1;
  }
}

void Shadows::settle_windows(const Case& decided, const Version& shadow, Claim& claim,
                             Frame& frame) {
  const auto is_fixed = [](const Window& window) { return !window.length && !window.aligned_to; };
  const std::vector<Window>& theirs = decided.answered_by->decision().features.windows;
  shadow.add_event(0, frame, claim);
  const std::vector<Version::Sight> sights = shadow.add_reads(frame, claim);
  for (size_t i = 0; i < sights.size(); ++i) {
    const Window& window = shadow.decision().features.windows[i];
    const auto same = std::ranges::find(theirs, window.definition, &Window::definition);
    if (same != theirs.end() && is_fixed(window) && is_fixed(*same)) {
      std::tie(frame.values[window.slot], frame.origins[window.slot]) =
          decided.windows[same - theirs.begin()];
    } else if (sights[i].touch) {
      const auto [events, complete_from] = store_.peek(claim, claim.touches[*sights[i].touch]);
      shadow.settle_window(i, sights[i], claim, events, complete_from, frame);
    }
  }
}

void Shadows::settle_subgraphs(const Case& decided, const Version& shadow, const Claim& claim,
                               Frame& frame) {
  const auto complete_from = [&](size_t index) {
    Touch touch = claim.touches[index];
    touch.reads_from = claim.time;
    return store_.peek(claim, touch).second;
  };
  for (const Subgraph& subgraph : shadow.decision().features.subgraphs) {
    if (const auto same = decided.samples.find(subgraph.definition);
        same != decided.samples.end()) {
      frame.values[subgraph.slot] = Value::of_string(same->second.first);
      frame.origins[subgraph.slot] = same->second.second;
    } else {
      shadow.settle_subgraph(subgraph, claim, *store_.graphs(), complete_from, frame);
    }
  }
}

void Shadows::run(const Case& decided, const Version& shadow) {
  RequestBody body = RequestBody::parse(decided.body);
  body.id = decided.id;
  const Pool<Evaluator>::Loan evaluator = shadow.borrow();
  Frame& frame = evaluator->frame();
  evaluator->read_inputs(*body.inputs, decided.time, [](std::string_view) { return true; });
  Claim claim = shadow.start_claim(0, body, decided.tenant);
  claim.time = frame.time = decided.time;

  fetch_lookups(shadow.decision(), body, lookups_, kNever, frame);
  evaluator->finish(Stage::Lookups);
  settle_windows(decided, shadow, claim, frame);
  settle_subgraphs(decided, shadow, claim, frame);
  evaluator->finish(Stage::Windows);
  if (evaluator->decide({}, [] { return std::optional<CachedScore>(); }).is_refusal()) {
    ++counts_->failed;
    return;
  }
  std::string record;
  const size_t answer_size = write_record(*evaluator, {body.id, decided.tenant}, record);
  Entry entry = make_entry(*evaluator, claim, record, answer_size, vault_);
  entry.kind = EntryKind::Shadow;
  entry.stamp();
  // The customer may have been erased while this waited.
  auto apply = [&log = log_, claim = std::move(claim),
                entry = std::move(entry)](Transaction& transaction) mutable {
    if (log.has_record(transaction, claim)) transaction.append(entry);
  };
  const auto count = [counts = counts_](const Status& status) {
    ++(status.ok() ? counts->recorded : counts->failed);
  };
  log_.journal().submit(log_.journal().epoch(), {std::move(apply), count});
}

}  // namespace tael::decision
