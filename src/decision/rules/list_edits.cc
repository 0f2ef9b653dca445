#include "decision/rules/list_edits.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/hash.h"
#include "decision/rules/entries.h"

namespace tael::decision {
namespace {

thread_local const ListsAsOf* innermost_lists = nullptr;

const ListEdits::Mark* mark_that_holds(const std::vector<ListEdits::Mark>& marks,
                                       ListMoment moment) {
  const auto found = std::find_if(marks.rbegin(), marks.rend(), [&](const ListEdits::Mark& mark) {
    return mark.revision <= moment.revision && moment.time < mark.expires;
  });
  return found != marks.rend() ? &*found : nullptr;
}

}  // namespace

ListEdit ListEdit::read(const JsonValue& json) {
  const auto member = [&](std::string_view name) -> const JsonValue& {
    return json.require(name, "a list's edit");
  };
  ListEdit edit{.id = std::string(member("id").text()),
                .stamp = member("stamp").as_integer("its stamp"),
                .list = std::string(member("list").text()),
                .by = std::string(member("by").text()),
                .expires = member("expires").as_integer("its expiry")};
  for (const JsonValue& entry : member("add")) edit.add.emplace_back(entry.text());
  for (const JsonValue& entry : member("remove")) edit.remove.emplace_back(entry.text());
  return edit;
}

void ListEdit::write(JsonWriter& json) const {
  json.begin_object().member("id", id).member("stamp", stamp).member("list", list).member("by", by);
  json.key("add").array(add).key("remove").array(remove).member("expires", expires).end_object();
}

void ListEdits::add_revision(const std::vector<ListEdit>& edits) {
  for (const ListEdit& edit : edits) {
    Mark mark{{edit.stamp, checksum(edit.id)}, revision_ + 1, edit.expires, true};
    for (const std::string& entry : edit.add) add_mark(edit.list, entry, mark);
    mark.is_added = false;
    for (const std::string& entry : edit.remove) add_mark(edit.list, entry, mark);
  }
  ++revision_;
}

// It locks for one entry at a time, so that a large edit holds no decision up.
void ListEdits::add_mark(const std::string& list, const std::string& entry, const Mark& mark) {
  const auto add_to = [&](Marks& marks) {
    marks.insert(std::ranges::upper_bound(marks, mark.order, {}, &Mark::order), mark);
  };
  std::string text = plain_form(entry);
  const std::optional<double> number = entry_number(entry);
  const std::lock_guard lock(mutex_);
  Entries& entries = lists_[list];
  add_to(entries.texts[std::move(text)]);
  if (number) add_to(entries.numbers[*number]);
}

std::optional<bool> ListEdits::find(std::string_view list, const Value& entry,
                                    ListMoment moment) const {
  const auto find_in = [&](const auto& marked, const auto& key) -> std::optional<bool> {
    const auto found = marked.find(key);
    const Mark* mark = found != marked.end() ? mark_that_holds(found->second, moment) : nullptr;
    return mark != nullptr ? std::optional(mark->is_added) : std::nullopt;
  };
  const std::shared_lock lock(mutex_);
  const auto entries = lists_.find(list);
  if (entries == lists_.end()) return std::nullopt;
  if (entry.type() == Type::Number) return find_in(entries->second.numbers, entry.number());
  return find_in(entries->second.texts, plain_form(entry.string()));
}

void ListEdits::for_each(std::string_view list, std::string_view after, ListMoment moment,
                         FunctionRef<bool(const std::string&, const Mark&)> visit) const {
  const std::shared_lock lock(mutex_);
  const auto entries = lists_.find(list);
  if (entries == lists_.end()) return;
  const auto& texts = entries->second.texts;
  for (auto entry = texts.upper_bound(after); entry != texts.end(); ++entry) {
    const Mark* mark = mark_that_holds(entry->second, moment);
    if (mark != nullptr && !visit(entry->first, *mark)) return;
  }
}

ListsAsOf::ListsAsOf(const ListEdits& edits, ListMoment moment)
    : edits_(edits), moment_(moment), outer_(std::exchange(innermost_lists, this)) {}

ListsAsOf::~ListsAsOf() { innermost_lists = outer_; }

std::optional<bool> ListsAsOf::find(std::string_view list, const Value& entry) {
  const ListsAsOf* lists = innermost_lists;
  if (lists == nullptr || lists->moment_.revision == 0) return std::nullopt;
  return lists->edits_.find(list, entry, lists->moment_);
}

}  // namespace tael::decision
