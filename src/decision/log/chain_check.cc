#include "decision/log/chain_check.h"

#include "base/hex.h"
#include "base/status.h"

namespace tael::decision {

ChainCheck::ChainCheck(int64_t start, std::string start_hash, std::string wanted_head)
    : result{.expired = start, .head = start_hash},
      start_hash_(std::move(start_hash)),
      wanted_head_(std::move(wanted_head)),
      sequence_(start),
      hash_(from_hex(start_hash_).value_or("")),
      has_seen_head_(wanted_head_.empty() || wanted_head_ == start_hash_) {}

void ChainCheck::add(const Entry& entry) {
  if (entry.sequence != sequence_ + 1)
    report("the entries from {} to {} are missing", sequence_ + 1, entry.sequence - 1);
  else if (entry.compute_hash(hash_).view() != entry.hash)
    report("entry {} breaks the chain", entry.sequence);
  if (entry.is_erased)
    unexplained_.insert(entry.sequence);
  else if (!entry.is_intact())
    report("entry {} was altered", entry.sequence);
  else if (entry.kind == EntryKind::Note)
    read_note(entry);

  ++(entry.kind == EntryKind::Decision ? result.decisions : result.others);
  result.erased += entry.kind == EntryKind::Decision && entry.is_erased ? 1 : 0;
  sequence_ = entry.sequence;
  hash_ = entry.hash;
  result.head = to_hex(hash_);
  has_seen_head_ |= result.head == wanted_head_;
}

void ChainCheck::read_note(const Entry& entry) {
  const JsonValue& note = document_.parse(entry.body);
  const std::string_view about = note.require("note", "a note").text();
  if (about == "erasure") {
    for (const JsonValue& erased : note.require("entries", "a note"))
      unexplained_.erase(erased.as_integer("an entry"));
  } else if (about == "version") {
    versions[std::string(note.require("version", "a note").text())] =
        note.require("files", "a note").text();
  } else if (about == "version_expiry") {
    versions.erase(std::string(note.require("version", "a note").text()));
  } else if (about == "lists") {
    list_notes[std::string(note.require("decision", "a note").text())] =
        ListNote::parse(entry.body);
  } else if (about == "expiry") {
    is_start_explained_ |= note.require("through", "a note").as_integer("it") == result.expired &&
                           note.require("hash", "a note").text() == start_hash_;
  }
}

void ChainCheck::finish() {
  for (const int64_t sequence : unexplained_)
    report("entry {} is blank, and no erasure in the log names it", sequence);
  if (result.expired > 0 && !is_start_explained_)
    report("the entries up to {} are gone, and no expiry in the log says so", result.expired);
  if (!has_seen_head_)
    report("no entry has the hash {}: the log has lost its tail, or was rewritten", wanted_head_);
}

// A fleet's database may have revisions whose notes are still on their way.
void ChainCheck::check_lists(const std::string& decision, FindSetting find) {
  const auto noted = list_notes.find(decision);
  bool has_noted = noted == list_notes.end();
  ListNote reached;
  const Status status = attempt([&] {
    read_list_revisions(find, decision, [&](std::string_view sealed) {
      reached = reached.next(sealed);
      has_noted = has_noted || reached == noted->second;
    });
  });
  if (!status.ok() || !has_noted) report("the edits of the lists of '{}' were altered", decision);
}

}  // namespace tael::decision
