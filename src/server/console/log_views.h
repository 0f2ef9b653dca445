#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>

#include "decision/engine/stores.h"
#include "decision/folder/decision.h"
#include "decision/log/fleet_log.h"
#include "server/console/log_summary.h"

// What the console asks of the decision log. Each question gives JSON within a fraction of a
// second, so that one analyst does not keep another waiting. An answer that is not yet whole says
// how much of the log it has `read`, or where to go on from, and the page asks again.

namespace tael::server::console {

struct Search {
  decision::LogFilter filter;
  std::string outcome;
  std::string reason;  // A code.
  std::string rule;
  bool only_fallbacks = false;
  // With a shadow's version: the cases to which it gave another outcome, or else this one.
  std::string shadow;
  std::string shadow_outcome;
  std::string from;  // The "next" of an earlier page.
};

// One thread at a time. Every filter names a decision.
class LogViews {
 public:
  static constexpr Duration kLongestTurn = std::chrono::milliseconds(300);

  // It reads the fleet's database at this URL or, with none, this server's own log. The stores must
  // outlive it.
  LogViews(decision::Stores& stores, const std::string& fleet_url);

  // Whether it must be made again, as a replica has joined the fleet or the connection is lost.
  bool is_outdated() const;

  // The counts of everything that the summaries tag, over the filter's times, in even steps.
  std::string history(const decision::LogFilter& filter, const decision::Decision& live);

  // {"cases": [...], "next": TEXT}, newest first, with a "next" unless the whole log was searched.
  std::string search(const Search& search);
  // The same cases as {"csv": TEXT, "rows": N}, with the live version's columns.
  std::string export_csv(const Search& search, const decision::Decision& live);

  // The referrals that nobody has settled, the oldest first, from the one at `skip`.
  std::string queue(const decision::LogFilter& filter, int64_t skip);

  // The PSI of the latest `count` records against the earliest, or of the halves of a shorter log.
  std::string drift(const decision::LogFilter& filter, const decision::Decision& live,
                    int64_t count);

  // What describe_policy() gives for a version that is no longer in service. Loading one builds its
  // models, so that is done once.
  std::string kept_policy(std::string_view version, const decision::LoadOptions& options);

  decision::LogReader& reader() { return reader_; }

 private:
  // Visits the decisions that are sought, until `visit` returns false or the turn is over, and
  // writes where to go on from.
  void find(const Search& search,
            FunctionRef<bool(const decision::LogRecord&, const JsonValue&)> visit,
            std::string& next, double& share_read);
  // The record, and the shadows' records and follow-ups of its case.
  void write_case(const decision::LogRecord& record, JsonWriter& json);

  decision::Stores& stores_;
  std::optional<decision::FleetLog> fleet_;
  decision::LogReader reader_;
  LogSummary summary_;
  std::unordered_set<uint64_t> settled_elsewhere_;    // Case numbers.
  std::map<std::string, std::string> kept_policies_;  // By the path of the copy.
};

}  // namespace tael::server::console
