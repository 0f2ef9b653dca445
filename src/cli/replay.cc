#include "decision/engine/replay.h"

#include <set>

#include <fmt/format.h>

#include "api/backends.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/state_flags.h"

namespace tael::cli {
namespace {

class ReplayCommand : public Command {
 public:
  Options options() override {
    return Options{{"ID", &ids_, "", "The requests to replay (default: all)"}} +
           log_.folder_options() +
           Options{{"--device", &device_, "DEVICE", "cpu (the default), cuda, cuda:N or auto"}} +
           log_.filter_options();
  }

  std::string notes() const override {
    return "Prints a line of JSON for each record, whose result is same, different or erased, and\n"
           "exits with status 3 if any is different.\nExample:\n  tael replay --state state";
  }

  Exit run() override {
    decision::LogFilter filter = log_.filter();
    filter.ids.insert(filter.ids.end(), ids_.begin(), ids_.end());
    decision::LogReader reader = log_.open(true);  // An altered record is one that differs.
    decision::Replayer replayer(reader, make_backend(parse_device(device_)));
    const int64_t records = reader.for_each(filter, [&](const decision::LogRecord& record) {
      const std::string place =
          fmt::format("{}: entry {}", record.source.name(), record.entry.sequence);
      print(record.entry, at_place(place, [&] { return replayer.replay(record); }));
    });
    require_ids(reader, filter);

    std::string summary = fmt::format("replayed {}", counted(records, "record"));
    for (size_t i = 0; i < counts_.size(); ++i) {
      if (counts_[i] > 0) summary += fmt::format("; {} {}", counts_[i], kResultNames[i]);
    }
    if (count_of(Result::OtherDevice) > 0) {
      summary += fmt::format(
          ", whose bits are bound to the kind that decided: scores differ by up to {:.3g}",
          largest_gap_);
    }
    if (!other_releases_.empty()) {
      summary += fmt::format(
          ". Tael {} wrote records that Tael {} computes differently; its changelog says why",
          fmt::join(other_releases_, " and "), version());
    }
    fmt::print(stderr, "tael: {}\n", summary);
    return count_of(Result::Different) > 0 ? Exit::CheckFailed : Exit::Success;
  }

 private:
  using Result = decision::Replay::Result;
  static constexpr std::array<std::string_view, 4> kResultNames = {"same", "different", "erased",
                                                                   "other_device"};

  int64_t& count_of(Result result) { return counts_[static_cast<size_t>(result)]; }

  void print(const decision::Entry& entry, const decision::Replay& replay) {
    ++count_of(replay.result);
    largest_gap_ = std::max(largest_gap_, replay.largest_gap);
    if (replay.result == Result::Different && replay.recorded_by != version())
      other_releases_.insert(replay.recorded_by);
    std::string line;
    JsonWriter json(line);
    json.begin_object().member("seq", entry.sequence);
    if (!replay.id.empty()) json.member("id", replay.id);
    json.member("result", kResultNames[static_cast<size_t>(replay.result)]);
    if (replay.result == Result::Different || replay.result == Result::OtherDevice) {
      json.key("differences").array(replay.differences).member("largest_gap", replay.largest_gap);
      json.member("recorded_by", replay.recorded_by).member("replayed_by", version());
      json.key("replayed").raw(replay.record);
    }
    json.end_object();
    print_text(line + '\n');
  }

  std::vector<std::string> ids_;
  LogFlags log_;
  std::string device_ = "cpu";
  std::array<int64_t, kResultNames.size()> counts_{};
  double largest_gap_ = 0;
  std::set<std::string> other_releases_;
};

}  // namespace

std::unique_ptr<Command> make_replay_command() { return std::make_unique<ReplayCommand>(); }

}  // namespace tael::cli
