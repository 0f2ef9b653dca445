#include <algorithm>
#include <deque>
#include <list>
#include <thread>

#include "base/file.h"
#include "base/hex.h"
#include "cli/commands.h"
#include "cli/kafka_flags.h"
#include "cli/state_flags.h"
#include "decision/engine/upkeep.h"
#include "decision/features/value_text.h"
#include "decision/log/backup.h"
#include "decision/log/log_position.h"
#include "decision/log/repair.h"
#include "decision/log/verification.h"
#include "decision/shipping/fleet_upkeep.h"
#include "decision/shipping/shipped_copies.h"
#include "decision/shipping/shipper.h"

namespace tael::cli {
namespace {

using decision::EntryKind;
using decision::StateFolder;

// Each member of an object on a line of its own.
std::string spread_out(std::string_view object) {
  std::string text;
  int depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < object.size(); ++i) {
    const char c = object[i];
    if (!is_in_string && (c == '}' || c == ']') && --depth == 0) text += '\n';
    text += c;
    if (c == '\\') text += object[++i];
    if (c == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if (c == '{' || c == '[') ++depth;
    if ((c == '{' || c == ',') && depth == 1)
      text += "\n  ";
    else if (c == ':' || c == ',')
      text += ' ';
  }
  return text + '\n';
}

class ShowLog : public Command {
 public:
  Options options() override {
    return Options{{"ID", &ids_, "", "The requests to show"}} + log_.folder_options() +
           Options{{.names = "--last",
                    .target = &last_,
                    .value = "N",
                    .help = "Only the latest (default 10)",
                    .least = 1}} +
           log_.filter_options();
  }

  Exit run() override {
    decision::LogFilter filter = log_.filter();
    filter.ids.insert(filter.ids.end(), ids_.begin(), ids_.end());
    const auto most = static_cast<size_t>(last_.value_or(filter.ids.empty() ? 10 : INT64_MAX));
    decision::LogReader reader = log_.open();
    std::deque<std::pair<decision::Entry, std::string>> latest;
    const int64_t records = reader.for_each(filter, [&](const decision::LogRecord& record) {
      latest.emplace_back(record.entry, record.line());
      if (latest.size() > most) latest.pop_front();
    });
    for (const auto& [entry, line] : latest) {
      print_text(spread_out(line));
      if (entry.kind != EntryKind::Decision) continue;
      reader.for_each_of_case(
          entry, {EntryKind::Review, EntryKind::Outcome},
          [](const decision::LogRecord& follow_up) { print_text(spread_out(follow_up.line())); });
    }
    require_ids(reader, filter);
    if (records == 0 || records > std::ssize(latest))
      fmt::print(stderr, "tael: showing {} of {}\n", latest.size(), counted(records, "record"));
    return Exit::Success;
  }

 private:
  std::vector<std::string> ids_;
  LogFlags log_;
  std::optional<int64_t> last_;
};

class ExportLog : public Command {
 public:
  Options options() override {
    return log_.folder_options() +
           Options{
               {"--notes", &notes_, "",
                "Deployments, erasures and expiries, in place of the answers"},
               {"--events", &events_, "",
                "The events that needed no decision, in place of the answers"},
               {"--reviews", &reviews_, "", "The reviews, in place of the answers"},
               {"--outcomes", &outcomes_, "", "How the cases turned out, in place of the answers"},
               {"--follow", &follows_, "",
                "Go on as the log grows, and give each line a 'position'"},
               {"--after", &after_, "POSITION", "Begin after the line that had this position"}} +
           log_.filter_options();
  }

  Exit run() override {
    decision::LogFilter filter = log_.filter();
    std::set<EntryKind> kinds;
    if (notes_) kinds.insert(EntryKind::Note);
    if (events_) kinds.insert(EntryKind::Event);
    if (reviews_) kinds.insert(EntryKind::Review);
    if (outcomes_) kinds.insert(EntryKind::Outcome);
    if (!kinds.empty()) filter.kinds = kinds;
    if (events_ && !filter.ids.empty())
      fail(ErrorCode::InvalidArgument, "events cannot be found by --id: use --customer");
    if (follows_ || after_) return export_from_position(filter);
    decision::LogReader reader = log_.open();
    reader.for_each(filter,
                    [](const decision::LogRecord& record) { print_text(record.line() + '\n'); });
    require_ids(reader, filter);
    return Exit::Success;
  }

 private:
  Exit export_from_position(const decision::LogFilter& filter) const {
    using namespace std::chrono_literals;
    decision::LogPosition position(
        after_.value_or(""), log_.folders().size() == 1 && !is_postgres_url(log_.folders()[0]));
    const auto print = [&](const decision::LogRecord& record) {
      position.advance(record.source, record.entry.sequence);
      std::string line = record.line();
      line.pop_back();
      print_text(fmt::format(R"({},"position":"{}"}})"
                             "\n",
                             line, position.text()));
      return true;
    };
    // It is opened again now and then, to find the replicas that have joined a fleet.
    while (true) {
      decision::LogReader reader = log_.open();
      for (const TimePoint until = Clock::now() + 2s; Clock::now() < until;
           std::this_thread::sleep_for(100ms)) {
        const decision::LogRanges ranges = position.unread(reader);
        reader.scan(filter, {.within = ranges}, print);
        for (size_t i = 0; i < ranges.size(); ++i)
          position.advance(reader.source(i), ranges[i].last);
        if (!follows_) return Exit::Success;
        if (std::fflush(stdout) != 0) fail_from_errno("write", "standard output");
      }
    }
  }

  LogFlags log_;
  bool follows_ = false;
  std::optional<std::string> after_;
  bool notes_ = false;
  bool events_ = false;
  bool reviews_ = false;
  bool outcomes_ = false;
};

// For checking and mending, which need no key, and must get past a damaged page.
StateFolder open_damaged(const std::string& path, const std::string& key_file = {}) {
  return {{.path = path, .key_file = key_file, .tolerates_damage = true}, StateFolder::Use::Sealed};
}

bool print_verification(const std::string& log, const decision::Verification& result,
                        bool is_quiet = false) {
  for (const std::string& problem : result.problems)
    fmt::print(stderr, "tael: {}: {}\n", log, problem);
  if (!result.problems.empty() && result.has_sound_chain)
    fmt::print(stderr, "tael: the records are whole, and 'tael log repair' rebuilds the indexes\n");
  if (!result.problems.empty() || is_quiet) return result.problems.empty();
  std::string summary = counted(result.decisions, "record");
  if (result.erased > 0) summary += fmt::format(" ({} erased)", result.erased);
  if (result.expired > 0)
    summary += fmt::format(", after entry {}, which has expired", result.expired);
  print_text(fmt::format("{} is sound: {}\n", log, summary));
  if (!result.head.empty()) print_text(fmt::format("head {}\n", result.head));
  return true;
}

bool report_soundness(const StateFolder& folder, const std::string& head, bool is_quiet = false) {
  return print_verification(folder.path(), verify_log(folder, head), is_quiet);
}

bool report_fleet_soundness(const std::string& url) {
  bool is_sound = true;
  for (const auto& [log, result] : verify_fleet_log(decision::FleetLog(url)))
    is_sound &= print_verification("the log " + log, result);
  return is_sound;
}

class VerifyLog : public Command {
 public:
  Options options() override {
    return log_.folder_options() + Options{{"--head", &heads_, "HASH",
                                            "A head that it printed earlier, which the chain must "
                                            "still hold; one for each --state"}};
  }

  std::string notes() const override {
    return "Needs no key. Keep the head that it prints somewhere else: only that shows a cut tail.";
  }

  Exit run() override {
    if (!heads_.empty() && heads_.size() != log_.folders().size())
      fail(ErrorCode::InvalidArgument, "give one --head for each --state, in the same order");
    bool is_sound = true;
    for (size_t i = 0; i < log_.folders().size(); ++i) {
      if (is_postgres_url(log_.folders()[i])) {
        if (!heads_.empty()) fail(ErrorCode::InvalidArgument, "--head is for a state folder");
        is_sound &= report_fleet_soundness(log_.folders()[i]);
        continue;
      }
      const std::optional<std::string> head = from_hex(heads_.empty() ? "" : heads_[i]);
      if (!head || (!heads_.empty() && head->size() != sizeof(decision::Digest)))
        fail(ErrorCode::InvalidArgument,
             "--head takes the 64 digits that 'tael log verify' printed");
      is_sound &= report_soundness(open_damaged(log_.folders()[i], log_.key_file()), to_hex(*head));
    }
    return is_sound ? Exit::Success : Exit::CheckFailed;
  }

 private:
  LogFlags log_;
  std::vector<std::string> heads_;
};

class RepairLog : public Command {
 public:
  Options options() override { return {{"--state", &state_, "DIR", "The state folder", true}}; }

  std::string notes() const override {
    return "Stop the server first. Needs no key, and free space of twice the size of state.db.";
  }

  Exit run() override {
    if (repair_indexes(open_damaged(state_)).lost_events)
      print_text("some events were unreadable: the next start restores them from the records\n");
    return report_soundness(open_damaged(state_), "") ? Exit::Success : Exit::CheckFailed;
  }

 private:
  std::string state_;
};

class EraseFromLog : public Command {
 public:
  Options options() override {
    return log_.folder_options() +
           Options{{"--customer", &subject_.customer, "TEXT",
                    "The value of the input that is the customer", true},
                   {"--tenant", &subject_.tenant, "NAME",
                    "Whose customer it is (default: every tenant's of that name)"}} +
           redis_options(redis_) +
           Options{
               {"--retired", &retired_, "URL",
                "A Redis or a database that the folder was used with, and that no longer exists"}};
  }

  std::string notes() const override {
    return "It also erases from every Redis and PostgreSQL that the folders were used with, or "
           "fails.";
  }

  Exit run() override {
    if (subject_.customer.empty()) fail(ErrorCode::InvalidArgument, "--customer is empty");
    std::vector<StateFolder> folders;
    std::vector<std::string> databases;
    for (const std::string& path : log_.folders()) {
      if (is_postgres_url(path))
        databases.push_back(path);
      else
        folders.emplace_back(decision::StateOptions{path, log_.key_file()}, StateFolder::Use::Read);
    }
    const decision::Vault vault(log_.key_file());
    const decision::ShippedCopies copies(folders, databases, vault, retired_);
    for (const auto& [store, events] :
         erase_from_shared_stores(folders, vault, subject_, with_password(redis_), retired_))
      print_text(fmt::format("{}: erased {}\n", store, counted(events, "event")));
    for (const StateFolder& folder : folders) {
      const decision::Erasure erasure = erase_customer(folder, subject_);
      print_text(fmt::format("{}: erased {} and {}\n", folder.path(),
                             counted(erasure.records, "record"), counted(erasure.events, "event")));
      if (erasure.records_without_customer + erasure.events_without_customer == 0) continue;
      fmt::print(stderr, "tael: {}: {} and {} could not be searched, as they have no 'customer'\n",
                 folder.path(), counted(erasure.records_without_customer, "record"),
                 counted(erasure.events_without_customer, "event"));
    }
    // After a failover, a replica may have given Redis some of it again, from its log, meanwhile.
    erase_from_shared_stores(folders, vault, subject_, with_password(redis_), retired_);
    for (const auto& [database, records] : copies.erase(subject_))
      print_text(fmt::format("{}: erased {}\n", database, counted(records, "record")));
    for (const std::string& sink : copies.exports())
      fmt::print(stderr,
                 "tael: what was shipped to {} is yours to erase: the note that follows it there "
                 "names the entries\n",
                 sink);
    if (folders.empty())
      fmt::print(stderr,
                 "tael: a replica's state folder has its own records: give each that still exists "
                 "with --state\n");
    return Exit::Success;
  }

 private:
  LogFlags log_;
  decision::Subject subject_;
  std::vector<std::string> retired_;
  decision::RedisOptions redis_;
};

class ExpireLog : public Command {
 public:
  Options options() override {
    return log_.folder_options() +
           Options{{"--before", &before_, "TIME",
                    "A time, or a length such as 2555d to mean so long ago", true}};
  }

  Exit run() override {
    const int64_t before = decision::parse_moment("--before", before_);
    std::vector<StateFolder> folders;
    std::list<decision::FleetLog> fleets;
    for (const std::string& path : log_.folders()) {
      if (is_postgres_url(path)) {
        check_cut_off(fleets.emplace_back(path), before);
        continue;
      }
      check_cut_off(folders.emplace_back(decision::StateOptions{path, log_.key_file()},
                                         StateFolder::Use::Sealed),
                    before);
    }
    for (const StateFolder& folder : folders) {
      expire_events(folder, advance_trusted_time(folder, {}, before), [] { return true; });
      print_text(fmt::format("{}: removed {}\n", folder.path(),
                             counted(expire_records(folder, before), "record")));
    }
    for (const decision::FleetLog& fleet : fleets)
      print_text(fmt::format("{}: removed {}\n", fleet.address(),
                             counted(expire_fleet_log(fleet, before), "record")));
    return Exit::Success;
  }

 private:
  LogFlags log_;
  std::string before_;
};

class ShipLog : public Command {
 public:
  Options options() override {
    return Options{{"--state", &state_.path, "DIR", "The state folder", true},
                   {"--key-file", &state_.key_file, "FILE", "The key that it is encrypted with"},
                   {"--to", &target_, "TARGET",
                    "postgresql://HOST/DATABASE, kafka:TOPIC or parquet:FOLDER", true}} +
           kafka_.connection_options();
  }

  std::string notes() const override {
    return "A server does this as it runs, with --ship-to. This is for one that has stopped.";
  }

  Exit run() override {
    const StateFolder folder(state_, StateFolder::Use::Read);
    if (folder.has_a_decider())
      fail(ErrorCode::Unavailable, "a server is using {}: stop it, or give it --ship-to",
           state_.path);
    decision::ShippingCursor cursor(folder, {target_, kafka_.connection()});
    print_text(fmt::format("{} has all of {}, through entry {}\n", cursor.address(), state_.path,
                           cursor.ship_all()));
    return Exit::Success;
  }

 private:
  decision::StateOptions state_;
  std::string target_;
  KafkaFlags kafka_;
};

// A backup is a state folder, so restoring it is the same copy the other way.
class CopyLog : public Command {
 public:
  explicit CopyLog(bool restores) : restores_(restores) {}

  Options options() override {
    return {
        {"BACKUP", &backup_, "", restores_ ? "The backup" : "A new folder for the backup", true},
        {"--state", &state_, "DIR", restores_ ? "A new state folder" : "The state folder", true}};
  }

  Exit run() override {
    const StateFolder source = open_damaged(restores_ ? backup_ : state_);
    const std::string& destination = restores_ ? state_ : backup_;
    // Copying could hide damage, as it writes every page afresh.
    if (!report_soundness(source, "", !restores_)) return Exit::CheckFailed;
    copy_state(source, destination);
    const bool is_sound =
        report_soundness(StateFolder({destination}, StateFolder::Use::Sealed), "");
    return is_sound ? Exit::Success : Exit::CheckFailed;
  }

 private:
  bool restores_;
  std::string backup_;
  std::string state_;
};

template <class Action, auto... kArguments>
std::unique_ptr<Command> make_action() {
  return std::make_unique<Action>(kArguments...);
}

constexpr CommandEntry kLogActions[] = {
    {"show", "Print the latest records, or those named, with their reviews and outcomes",
     make_action<ShowLog>},
    {"export", "Print a line of JSON for each record", make_action<ExportLog>},
    {"verify", "Check that nothing is damaged, altered or removed, and print the head hash",
     make_action<VerifyLog>},
    {"repair", "Build damaged indexes again from the records", make_action<RepairLog>},
    {"erase", "Remove all that is held about one customer", make_action<EraseFromLog>},
    {"expire", "Remove the records that are older than a time", make_action<ExpireLog>},
    {"ship", "Copy what a stopped server's log has to PostgreSQL, Kafka or Parquet",
     make_action<ShipLog>},
    {"backup", "Copy a state folder as it is at one moment, while it is in use",
     make_action<CopyLog, false>},
    {"restore", "Check a backup, and make a state folder from it", make_action<CopyLog, true>},
};

class LogCommand : public Command {
 public:
  std::span<const CommandEntry> actions() const override { return kLogActions; }
  Options options() override { return {}; }
  Exit run() override {
    fmt::print(
        stderr,
        "tael log: name what to do, such as show, export or verify\nSee 'tael log --help'.\n");
    return Exit::Usage;
  }
};

}  // namespace

std::unique_ptr<Command> make_log_command() { return std::make_unique<LogCommand>(); }

}  // namespace tael::cli
