#include "decision/engine/live_lists.h"

#include <algorithm>

#include "base/error.h"
#include "base/hex.h"
#include "decision/folder/record.h"

namespace tael::decision {

LiveLists::LiveLists(std::string decision, Stores& stores)
    : decision_(std::move(decision)), stores_(stores) {
  if (stores_.folder() == nullptr) return;
  read_own([&](const std::vector<ListEdit>& edits) { remember(edits); });
  if (!stores_.is_shared()) return;
  fleet_.emplace(*stores_.redis());
  unshared_ = known_;
  catch_up();
}

void LiveLists::read_own(FunctionRef<void(const std::vector<ListEdit>&)> visit) {
  const auto find = [&](std::string_view name) { return stores_.log()->setting(name); };
  note_ = read_list_revisions(find, decision_, [&](std::string_view sealed) {
    visit(open_revision(sealed, stores_.vault()));
  });
}

void LiveLists::remember(const std::vector<ListEdit>& edits) {
  for (const ListEdit& edit : edits) {
    known_.insert(edit.id);
    latest_stamp_ = std::max(latest_stamp_, edit.stamp);
  }
  edits_.add_revision(edits);
}

// The note comes last, so a revision that a crash cut off is not counted, and the next replaces it.
void LiveLists::keep(const std::vector<ListEdit>& edits) {
  const std::string sealed = seal_revision(edits, stores_.vault());
  const ListNote note = note_.next(sealed);
  stores_.log()->keep_setting(list_revision_setting(decision_, note.revision), sealed, false);
  stores_.log()->keep_setting(list_note_setting(decision_), note.text(decision_, edits), true);
  note_ = note;
  remember(edits);
}

void LiveLists::share(const ListEdit& edit) {
  fleet_->add_edit(decision_, {edit.id, seal_revision({edit}, stores_.vault())});
}

void LiveLists::apply(ListEdit edit) {
  const std::lock_guard lock(mutex_);
  if (fleet_) catch_up();
  edit.id = to_hex(random_bytes(16));
  // It must outweigh every edit that came before it, even one from a replica whose clock is ahead.
  edit.stamp = std::max(wall_time(), latest_stamp_ + 1);
  if (fleet_) share(edit);
  keep({std::move(edit)});
}

void LiveLists::follow() {
  const std::lock_guard lock(mutex_);
  if (fleet_) catch_up();
}

void LiveLists::catch_up() {
  while (true) {
    const auto shared = fleet_->edits_after(decision_, shared_count_, last_shared_);
    if (!shared) {
      shared_count_ = 0;
      unshared_ = known_;
      continue;
    }
    if (shared->empty()) break;
    std::vector<ListEdit> fresh;
    for (const FleetStore::Edit& each : *shared) {
      unshared_.erase(each.id);
      if (!known_.contains(each.id))
        fresh.push_back(std::move(open_revision(each.sealed, stores_.vault()).at(0)));
    }
    if (!fresh.empty()) keep(fresh);
    shared_count_ += std::ssize(*shared);
    last_shared_ = shared->back().id;
  }
  if (unshared_.empty()) return;
  read_own([&](const std::vector<ListEdit>& edits) {
    for (const ListEdit& edit : edits) {
      if (unshared_.contains(edit.id)) share(edit);
    }
  });
  unshared_.clear();
}

ListsAsOf RecordedLists::as_seen_by(const LogRecord& record, const JsonValue& json) {
  const RecordSource& source = record.source;
  const std::string& decision = record.entry.decision;
  const ListMoment moment = list_moment_in(json);
  ListEdits& edits = edits_[{source.name(), decision}];
  if (edits.revision() < moment.revision) {
    int64_t reached = 0;
    const auto find = [&](std::string_view name) { return source.setting(name); };
    read_list_revisions(find, decision, [&](std::string_view sealed) {
      if (++reached > edits.revision()) edits.add_revision(open_revision(sealed, source.vault()));
    });
  }
  check_model(edits.revision() >= moment.revision, "{} lacks revision {} of the lists of '{}'",
              source.name(), moment.revision, decision);
  return {edits, moment};
}

}  // namespace tael::decision
