#include "decision/engine/list_order.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "decision/rules/entries.h"

namespace tael::decision {
namespace {

constexpr size_t kMostEntriesInEdit = 100'000;
constexpr size_t kLongestEntry = 1024;

std::vector<std::string> read_entries(const JsonValue& member, bool must_be_numbers) {
  const std::string what = in_quotes(member.key());
  if (member.as_array(what).size() > kMostEntriesInEdit) {
    fail(ErrorCode::InvalidArgument, "{} has at most {} entries: send the rest in another request",
         what, kMostEntriesInEdit);
  }
  std::vector<std::string> entries;
  for (const JsonValue& element : member) {
    const std::string text = without_invisible_marks(
        element.is(JsonValue::Kind::Number) ? element.text() : element.as_string("an entry"));
    const std::string_view entry = trim(text);
    if (entry.empty() || entry.size() > kLongestEntry)
      fail(ErrorCode::InvalidArgument, "an entry has from 1 to {} bytes", kLongestEntry);
    if (must_be_numbers && !entry_number(entry)) {
      fail(ErrorCode::InvalidArgument, "the rules look for numbers in this list, and {} is not one",
           in_quotes(entry));
    }
    if (!must_be_numbers && has_lost_digits(entry))
      fail(ErrorCode::InvalidArgument, "a spreadsheet has dropped digits of {}", in_quotes(entry));
    entries.emplace_back(entry);
  }
  return entries;
}

int64_t read_expiry(const JsonValue& member) {
  const std::string_view text = member.as_string("'expires'");
  const int64_t now = wall_time();
  std::optional<int64_t> expires = parse_timestamp(text);
  constexpr int64_t kCentury = 36'525 * Contract::kDay;
  if (const std::optional<int64_t> length = parse_duration(text))
    expires = now + std::clamp(*length, -kCentury, kCentury);
  if (!expires) {
    fail(ErrorCode::InvalidArgument,
         "'expires' is a length of time, such as 24h, or a time such as 2027-03-01T09:00:00Z");
  }
  if (*expires <= now) fail(ErrorCode::InvalidArgument, "'expires' is not in the future");
  return *expires;
}

}  // namespace

std::vector<std::shared_ptr<const NamedList>> lists_named(const Deployment& deployment,
                                                          const std::string& name) {
  std::vector<std::shared_ptr<const NamedList>> lists;
  for (const Deployment::VersionPtr& version : deployment.all()) {
    if (auto list = version->decision().scope.find_list("lists." + name)) lists.push_back(list);
  }
  if (lists.empty()) {
    fail(ErrorCode::NotFound, "no version of '{}' that is in service has the list {}",
         deployment.name(), in_quotes(name));
  }
  return lists;
}

ListEdit read_list_order(std::string_view body, const Deployment& deployment,
                         const std::string& list) {
  const bool must_be_numbers = lists_named(deployment, list).front()->is_asked_for_numbers();
  ListEdit edit{.list = list};
  JsonDocument document;
  std::set<std::string_view> given;
  for (const JsonValue& member : document.parse(body).as_object("the request")) {
    if (!given.insert(member.key()).second)
      fail(ErrorCode::InvalidArgument, "{} is given twice", in_quotes(member.key()));
    if (member.is(JsonValue::Kind::Null)) continue;
    if (member.key() == "add") {
      edit.add = read_entries(member, must_be_numbers);
    } else if (member.key() == "remove") {
      edit.remove = read_entries(member, must_be_numbers);
    } else if (member.key() == "expires") {
      edit.expires = read_expiry(member);
    } else {
      fail(ErrorCode::InvalidArgument, "an edit has 'add', 'remove' and 'expires', and no {}",
           in_quotes(member.key()));
    }
  }
  if (edit.add.empty() && edit.remove.empty())
    fail(ErrorCode::InvalidArgument, "an edit needs an entry in 'add' or in 'remove'");
  std::set<std::string> removed;
  for (const std::string& entry : edit.remove) removed.insert(plain_form(entry));
  for (const std::string& entry : edit.add) {
    if (removed.contains(plain_form(entry)))
      fail(ErrorCode::InvalidArgument, "{} is both added and removed", in_quotes(entry));
  }
  return edit;
}

}  // namespace tael::decision
