#include "decision/engine/replay.h"

#include <algorithm>
#include <cmath>

#include "decision/engine/archive.h"
#include "decision/folder/record.h"

namespace tael::decision {
namespace {

bool are_same(const JsonValue* a, const JsonValue* b) {
  if (a == nullptr || b == nullptr) return a == b;
  if (a->kind() != b->kind()) return false;
  const bool is_object = a->is(JsonValue::Kind::Object);
  if (!is_object && !a->is(JsonValue::Kind::Array)) return a->text() == b->text();
  if (a->size() != b->size()) return false;
  auto other = b->begin();
  for (const JsonValue& part : *a) {
    if (!are_same(&part, &*other) || (is_object && part.key() != (*other).key())) return false;
    ++other;
  }
  return true;
}

double gap_between(const JsonValue& a, const JsonValue* b) {
  if (b == nullptr || a.kind() != b->kind()) return 0;
  if (a.is(JsonValue::Kind::Number))
    return std::abs(*a.to_number<double>() - *b->to_number<double>());
  double gap = 0;
  if (a.is(JsonValue::Kind::Object)) {
    for (const JsonValue& member : a)
      gap = std::max(gap, gap_between(member, b->find(member.key())));
  }
  return gap;
}

}  // namespace

Evaluator& Replayer::evaluator_for(const Entry& entry) {
  constexpr size_t kMostLoaded = 16;
  const std::pair key(entry.decision, entry.version);
  if (const auto known = evaluators_.find(key); known != evaluators_.end()) return known->second;
  if (evaluators_.size() == kMostLoaded) evaluators_.clear();
  auto decision =
      load_version_copy(reader_.version_copy(entry.version), {backend_, entry.decision});
  return evaluators_.try_emplace(key, std::move(decision)).first->second;
}

Replay Replayer::replay(const LogRecord& record) {
  if (record.entry.is_erased) return {Replay::Result::Erased};
  Evaluator& evaluator = evaluator_for(record.entry);
  const JsonValue& then = recorded_.parse(record.json);
  Replay replay{.id = std::string(then.require("id", "the record").text())};
  const ListsAsOf lists = lists_.as_seen_by(record, then);
  decide_again(then, evaluator);
  const JsonValue* release = then.find("release");
  replay.recorded_by = release ? release->text() : "0.1.0";
  const JsonValue* trace = then.find("trace_id");
  write_record(evaluator,
               {replay.id, record.entry.tenant, trace ? trace->text() : "", list_moment_in(then),
                release ? release->text() : ""},
               replay.record);
  if (replay.record == record.json) return replay;

  const JsonValue& now = computed_.parse(replay.record);
  for (const JsonValue& member : then) {
    if (!are_same(then.find(member.key()), now.find(member.key())))
      replay.differences.emplace_back(member.key());
  }
  for (const JsonValue& member : now) {
    if (then.find(member.key()) == nullptr) replay.differences.emplace_back(member.key());
  }
  replay.largest_gap = gap_between(then.require("scores", "the record"), now.find("scores"));
  const bool is_excused = !are_same(then.find("device"), now.find("device")) &&
                          are_same(then.find("outcome"), now.find("outcome"));
  replay.result = is_excused ? Replay::Result::OtherDevice : Replay::Result::Different;
  return replay;
}

}  // namespace tael::decision
