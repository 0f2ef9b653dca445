#include "server/console/policy.h"

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>

#include <dtl/dtl.hpp>

#include "base/file.h"
#include "decision/engine/archive.h"
#include "decision/engine/follow_ups.h"
#include "server/console/log_views.h"

namespace tael::server::console {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string_view>;

bool is_decision_file(std::string_view name) {
  return name == "decision.yaml" || name == "decision.yml";
}

void write_rule(const decision::Decision& decision, const decision::Rule& rule, JsonWriter& json) {
  json.begin_object()
      .member("name", rule.name)
      .member("when", rule.condition)
      .member("then", rule.outcome);
  if (rule.reason) json.member("reason", decision.reasons[*rule.reason].code);
  json.key("reasons_from").begin_array();
  for (const int32_t model : rule.reasons_from) json.value(decision.models[model].name);
  json.end_array().end_object();
}

// The engines are built from the other files, so they say nothing more.
void add_file_names(const fs::path& copy, std::set<std::string>& names) {
  for (const auto& file : fs::recursive_directory_iterator(copy)) {
    const std::string name = file.path().lexically_relative(copy);
    if (file.is_regular_file() && !name.starts_with(".engines/")) names.insert(name);
  }
}

// Nothing for a file that people do not read line by line, such as a model.
std::optional<Lines> lines_of(std::string_view text) {
  constexpr size_t kLargestFile = 16 << 20;
  constexpr size_t kLongestLine = 4096;
  if (text.size() > kLargestFile || text.find('\0') != text.npos) return std::nullopt;
  if (text.ends_with('\n')) text.remove_suffix(1);
  Lines lines;
  for (const auto part : text | std::views::split('\n')) {
    std::string_view& line = lines.emplace_back(part.begin(), part.end());
    if (line.size() > kLongestLine) return std::nullopt;
    if (line.ends_with('\r')) line.remove_suffix(1);
  }
  return lines;
}

// Each line is [old number, new number, text], with 0 for the side that lacks it. Writes nothing if
// so much has changed that finding the least edit could take long.
void write_changed_lines(const Lines& before, const Lines& after, JsonWriter& json) {
  constexpr int64_t kContext = 3;
  constexpr int64_t kMostCompared = 3000;
  const int64_t head =
      std::max<int64_t>(std::ranges::mismatch(before, after).in1 - before.begin() - kContext, 0);
  const int64_t same_at_end =
      std::mismatch(before.rbegin(), before.rend() - head, after.rbegin(), after.rend() - head)
          .first -
      before.rbegin();
  const int64_t tail = std::max<int64_t>(same_at_end - kContext, 0);
  if (std::max(std::ssize(before), std::ssize(after)) - head - tail > kMostCompared) return;
  dtl::Diff<std::string_view> diff(Lines(before.begin() + head, before.end() - tail),
                                   Lines(after.begin() + head, after.end() - tail));
  diff.compose();
  const auto edits = diff.getSes().getSequence();
  const auto is_change = [](const auto& edit) { return edit.second.type != dtl::SES_COMMON; };
  json.key("lines").begin_array();
  int64_t old_number = head;
  int64_t new_number = head;
  for (int64_t i = 0; i < std::ssize(edits); ++i) {
    const int64_t in_old = edits[i].second.type != dtl::SES_ADD ? ++old_number : 0;
    const int64_t in_new = edits[i].second.type != dtl::SES_DELETE ? ++new_number : 0;
    if (std::any_of(edits.begin() + std::max<int64_t>(i - kContext, 0),
                    edits.begin() + std::min(i + kContext + 1, std::ssize(edits)), is_change))
      json.begin_array().value(in_old).value(in_new).value(edits[i].first).end_array();
  }
  json.end_array();
}

}  // namespace

std::string describe_policy(const decision::Decision& decision) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("version", decision.version);
  const decision::EventType& requests = decision.features.requests();
  for (const decision::InputField& field : requests.fields) {
    if (!field.is_array() && field.slot == requests.customer_slot)
      json.member("customer", field.name);
  }
  json.key("reviewers_outcomes").array(reviewers_outcomes(decision)).key("groups").begin_array();
  for (const decision::RuleGroup& group : decision.groups) {
    json.begin_object().member("collects",
                               group.conditions.mode() == decision::RuleSet::Mode::CollectAll);
    json.key("rules").begin_array();
    for (const int32_t rule : group.rules) write_rule(decision, decision.rules[rule], json);
    json.end_array().end_object();
  }
  write_rule(decision, decision.otherwise, json.end_array().key("otherwise"));
  json.key("reasons").begin_array();
  for (const decision::ReasonCode& reason : decision.reasons)
    json.begin_object().member("code", reason.code).member("text", reason.text).end_object();
  json.end_array().key("files").begin_array();
  for (const auto& [name, file] : decision.files.all()) {
    json.begin_object().member("name", name).member("sha256", file.digest);
    if (is_decision_file(name)) json.member("text", file.bytes.text());
    json.end_object();
  }
  json.end_array().end_object();
  return text;
}

std::string LogViews::kept_policy(std::string_view version, const decision::LoadOptions& options) {
  constexpr size_t kMostKept = 32;
  const std::string copy = reader_.version_copy(version);
  if (const auto known = kept_policies_.find(copy); known != kept_policies_.end())
    return known->second;
  if (kept_policies_.size() == kMostKept) kept_policies_.clear();
  std::string described = describe_policy(*decision::load_version_copy(copy, options));
  return kept_policies_[copy] = std::move(described);
}

std::string compare_copies(const std::string& old_copy, const std::string& new_copy,
                           bool shows_data) {
  std::set<std::string> names;
  for (const std::string& copy : {old_copy, new_copy}) add_file_names(copy, names);
  std::string text;
  JsonWriter json(text);
  json.begin_object().key("files").begin_array();
  for (std::string_view name : names) {
    const fs::path paths[] = {fs::path(old_copy) / name, fs::path(new_copy) / name};
    const auto bytes_at = [](const fs::path& path) {
      return fs::exists(path) ? map_file(path) : Buffer();
    };
    const Buffer before = bytes_at(paths[0]);
    const Buffer after = bytes_at(paths[1]);
    const std::string_view change = !fs::exists(paths[0])           ? "added"
                                    : !fs::exists(paths[1])         ? "removed"
                                    : before.text() == after.text() ? "same"
                                                                    : "changed";
    // Of a table of customers, a copy has only the digest.
    const bool is_digest = name.ends_with(decision::FolderFiles::kDigestSuffix);
    if (is_digest) name.remove_suffix(decision::FolderFiles::kDigestSuffix.size());
    json.begin_object().member("name", name).member("change", change);
    if (change != "same" && !is_digest && (shows_data || is_decision_file(name))) {
      const std::optional<Lines> old_lines = lines_of(before.text());
      const std::optional<Lines> new_lines = lines_of(after.text());
      if (old_lines && new_lines) write_changed_lines(*old_lines, *new_lines, json);
    }
    json.end_object();
  }
  json.end_array().end_object();
  return text;
}

}  // namespace tael::server::console
