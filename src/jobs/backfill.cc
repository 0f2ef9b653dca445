#include "jobs/backfill.h"

#include "api/backends.h"
#include "base/file.h"
#include "base/float_mode.h"
#include "base/settings.h"
#include "jobs/keyed_history.h"
#include "jobs/ordered_work.h"
#include "jobs/overwrite.h"

namespace tael {
namespace {

constexpr decision::TimeSpan kNoTimes{INT64_MAX, INT64_MIN};

void widen(decision::TimeSpan& span, decision::TimeSpan more) {
  span = {std::min(span.first, more.first), std::max(span.last, more.last)};
}

class Backfiller {
 public:
  explicit Backfiller(const BackfillJob& job) : job_(job) {}

  std::vector<std::string> run() && {
    prepare();
    if (job_.loads()) loader_.emplace(decision_, stores_.emplace(job_.stores, false), job_.tenant);
    decision::HistoryLoader::Totals totals;
    for (Source& source : sources_) {
      if (loader_)
        totals = loader_->load([&] { read(source); });
      else
        read(source);
      refuse_overlap(source);
    }
    if (loader_) {
      notes_.push_back(
          fmt::format("added {}; {} known already", counted(totals.added, "event"), totals.known));
    }
    if (!has_arrivals_ && !job_.reading.arrived.empty()) {
      fail(ErrorCode::InvalidArgument, "{}: no file has times in a column {}",
           setting_name("--arrived"), in_quotes(job_.reading.arrived));
    }
    if (job_.computes_features()) compute_features();
    return std::move(notes_);
  }

 private:
  struct Source {
    int32_t event_type = 0;
    std::string path;
    std::string_view unit;  // What its lines count, once it is open.
    decision::TimeSpan times = kNoTimes;
    decision::TimeSpan times_without_ids = kNoTimes;
  };

  // Reads the blocks of one file.
  class BlockReader final : public OrderedWorker {
   public:
    BlockReader(Backfiller& job, Source& source, decision::RequestFile& file)
        : job_(job), source_(source), file_(file), name_(table_name(source.path)) {
      if (job.keyed_) intake_.emplace(*job.keyed_);
    }

    bool take() override {
      if (!at_place(name_, [&] { return file_.read(block_); })) return false;
      if (intake_) intake_->start(job_.source_of_block_.size());
      job_.source_of_block_.push_back(&source_);
      return true;
    }

    void work() override {
      const StandardFloatMode float_mode;
      const auto visit = [&](decision::RequestRow& row) {
        const Status status = attempt([&] { add(row); });
        if (status.ok()) return true;
        fail(ErrorCode::InvalidArgument, "{} {}: {}", source_.unit, row.line, status.message);
      };
      at_place(name_, [&] { file_.for_each(block_, visit, needs_bodies() ? nullptr : &frame_); });
    }

    void deliver() override {
      if (intake_) intake_->deliver();
      widen(source_.times, times_);
      widen(source_.times_without_ids, times_without_ids_);
      job_.has_arrivals_ |= has_arrivals_;
      job_.wanted_rows_ += std::exchange(wanted_rows_, 0);
      for (auto& [event, line] : std::exchange(events_, {})) {
        if (job_.loader_) job_.loader_->add(event, place_of(source_, line));
        if (intake_ || !job_.job_.computes_features()) continue;
        job_.events_.push_back(std::move(event));
        job_.places_.emplace_back(&source_, line);
      }
    }

   private:
    bool needs_bodies() const { return job_.loader_ || !intake_; }

    void add(decision::RequestRow& row) {
      if (!row.problem.empty()) throw Error(ErrorCode::InvalidArgument, row.problem);
      const bool is_request = source_.event_type == 0;
      if (is_request && !job_.job_.reading.outcome.empty()) job_.check_outcome(row.outcome);
      decision::PastEvent event{
          .event_type = source_.event_type,
          .body = std::move(row.body),
          .time = row.time,
          .arrived = row.arrived,
          .has_own_id = row.has_own_id,
          .outcome = std::move(row.outcome),
          .is_wanted = is_request && (!job_.only_ || job_.only_->contains(row.id)),
          .is_decided = is_request && job_.job_.reading.outcome.empty()};
      has_arrivals_ |= row.arrived.has_value();
      if (job_.job_.computes_features()) {
        read_past_frame(*job_.version_, event, frame_);
        widen(times_, {frame_.time, frame_.time});
        if (!row.has_own_id) widen(times_without_ids_, {frame_.time, frame_.time});
        wanted_rows_ += event.is_wanted ? 1 : 0;
        if (intake_) intake_->add(event, row.id, row.line, frame_);
      }
      if (needs_bodies()) events_.emplace_back(std::move(event), row.line);
    }

    Backfiller& job_;
    Source& source_;
    decision::RequestFile& file_;
    const std::string name_;
    std::optional<history::KeyedHistory::Intake> intake_;
    Block block_;
    decision::Frame frame_;
    std::vector<std::pair<decision::PastEvent, int64_t>> events_;  // With their lines.
    decision::TimeSpan times_ = kNoTimes;
    decision::TimeSpan times_without_ids_ = kNoTimes;
    bool has_arrivals_ = false;
    int64_t wanted_rows_ = 0;
  };

  static std::string place_of(const Source& source, int64_t line) {
    return fmt::format("{}: {} {}", table_name(source.path), source.unit, line);
  }

  void prepare() {
    const FilesRead loaded;
    decision_ = decision::load_decision(job_.folder, {make_backend({})});
    version_.emplace(decision_, no_key_);
    const decision::FeatureSet& features = decision_->features;
    for (const std::string& output : job_.outputs.tables) refuse_to_overwrite(loaded, output);
    list_sources();
    const bool writes_tensors = !job_.outputs.tensors.empty();
    if (writes_tensors &&
        std::ranges::none_of(features.listed, &decision::FeatureSet::Feature::is_tensors)) {
      fail(ErrorCode::InvalidArgument, "{} needs a feature that is a subgraph or a sequence",
           setting_name("--tensors"));
    }
    if (!job_.computes_features()) return;
    if (job_.history.empty()) {
      fail(ErrorCode::InvalidArgument, "name the HISTORY whose features to compute, or give {}",
           setting_name("--state"));
    }
    for (const std::string& output : job_.outputs.tables) {
      for (const Source& source : sources_) refuse_to_overwrite(source.path, output);
      refuse_to_overwrite(job_.only, output);
    }
    if (!job_.only.empty()) {
      only_ = at_place(
          job_.only, [&] { return decision::NamedList::from_lines(read_file(job_.only).text()); });
    }
    if (history::KeyedHistory::can_compute(features, !job_.reading.outcome.empty(),
                                           writes_tensors)) {
      keyed_.emplace(*decision_,
                     history::KeyedHistory::Options{job_.order, writes_tensors, job_.threads,
                                                    int64_t{job_.memory_megabytes} << 20});
    }
  }

  // One that is misspelt would count as no decline.
  void check_outcome(const std::string& outcome) const {
    if (decision_->gives(outcome) || std::ranges::count(decision_->outcomes, outcome) > 0) return;
    fail(ErrorCode::InvalidArgument,
         "column {} holds {}, which the decision neither gives nor lists under 'outcomes'",
         in_quotes(job_.reading.outcome), in_quotes(outcome));
  }

  void refuse_overlap(const Source& latest) const {
    for (const Source* other = sources_.data(); other != &latest; ++other) {
      const auto meet = [](decision::TimeSpan a, decision::TimeSpan b) {
        return std::max(a.first, b.first) <= std::min(a.last, b.last);
      };
      if (other->event_type != latest.event_type ||
          (!meet(other->times_without_ids, latest.times) &&
           !meet(other->times, latest.times_without_ids)))
        continue;
      fail(ErrorCode::InvalidArgument,
           "{} and {} overlap in time, and without ids a row that is in both would count twice: "
           "give each a column 'id', or join them into one file",
           table_name(other->path), table_name(latest.path));
    }
  }

  // Events come first, so that a request sees one of its own moment.
  void list_sources() {
    const std::vector<decision::EventType>& event_types = decision_->features.event_types;
    for (const auto& [name, path] : job_.events) {
      const auto event_type = std::ranges::find(event_types.begin() + 1, event_types.end(), name,
                                                &decision::EventType::name);
      if (event_type == event_types.end()) {
        fail(ErrorCode::InvalidArgument, "{} takes a name under the folder's 'events', not {}",
             setting_name("--events"), in_quotes(name));
      }
      sources_.push_back({static_cast<int32_t>(event_type - event_types.begin()), path});
    }
    if (!job_.history.empty()) sources_.push_back({0, job_.history});
    if (sources_.empty())
      fail(ErrorCode::InvalidArgument, "name a HISTORY file, or give {}", setting_name("--events"));
    if (job_.order == decision::HistoryOrder::Arrival && sources_.size() > 1) {
      fail(ErrorCode::InvalidArgument,
           "several files have no one order of arrival: give {} in place of {}",
           setting_name("--arrived"), setting_name("--order"));
    }
  }

  // Whether a feature that is to be written reads this input of a request.
  bool feeds_features(const decision::InputField& field) const {
    const auto reads = [&](const decision::Expression& expression) {
      return std::ranges::binary_search(expression.slots(), field.slot);
    };
    const decision::FeatureSet& features = decision_->features;
    const auto looks_up = [&](const decision::Lookup& lookup) {
      return !lookup.is_in_redis() && std::ranges::any_of(lookup.key, reads);
    };
    const auto bounds = [&](const decision::Window& window) {
      return std::ranges::any_of(window.key, reads) || (window.length && reads(*window.length)) ||
             (window.aligned_to && reads(*window.aligned_to)) ||
             (window.sought && reads(*window.sought));
    };
    if (job_.computes_features() && version_->reads_outcomes() && job_.reading.outcome.empty())
      return true;  // Each request has to be decided.
    return job_.computes_features() && !field.is_array() &&
           (std::ranges::any_of(features.derived, reads, &decision::Derived::expression) ||
            std::ranges::any_of(features.lookups, looks_up) ||
            std::ranges::any_of(features.windows, bounds));
  }

  decision::RequestFileOptions options_for(const Source& source) const {
    const decision::EventType& event_type = decision_->features.event_types[source.event_type];
    decision::RequestFileOptions options = job_.reading;
    if (source.event_type != 0 && !job_.history.empty()) options.table.id.clear();
    if (event_type.time_slot) options.time.clear();
    if (source.event_type != 0) options.outcome.clear();
    options.ids_are_kept =
        job_.loads() || (sources_.size() > 1 && (source.event_type == 0 || !keyed_));
    // History needs no column for an input that nothing here reads.
    const bool goes_by_position = options.table.by_position || options.table.header_line == 0;
    for (size_t i = 0; i < event_type.fields.size() && !goes_by_position; ++i) {
      const decision::InputField& field = event_type.fields[i];
      if (!event_type.feeds_windows[i] && !(source.event_type == 0 && feeds_features(field)))
        options.absent.push_back(field.name);
    }
    return options;
  }

  void read(Source& source) {
    const std::string name = table_name(source.path);
    const auto file = at_place(name, [&] {
      return std::make_unique<decision::RequestFile>(
          source.path, decision_->features.event_types[source.event_type], options_for(source));
    });
    source.unit = file->unit();
    if (source.event_type == 0) id_column_ = file->id_column();
    // A store takes its history from one thread.
    std::deque<BlockReader> readers;
    run_in_order(loader_ ? 1 : job_.threads, [&](int /*index*/) -> OrderedWorker& {
      return readers.emplace_back(*this, source, *file);
    });
    for (const std::string& note : file->notes()) notes_.push_back(name + ": " + note);
  }

  void note_gaps() {
    const decision::FeatureSet& features = decision_->features;
    if (decision_->reads_redis())
      notes_.emplace_back("Redis has no history, so its look-ups take their 'otherwise'");
    for (int32_t event_type = 1; event_type < std::ssize(features.event_types); ++event_type) {
      if (std::ranges::count(sources_, event_type, &Source::event_type) > 0) continue;
      notes_.push_back(fmt::format("with no {0} {1}=FILE, the windows over {1} are empty",
                                   setting_name("--events"),
                                   features.event_types[event_type].name));
    }
  }

  void compute_features() {
    note_gaps();
    std::vector<int64_t> since(decision_->features.event_types.size(), INT64_MAX);
    for (const Source& source : sources_)
      since[source.event_type] = std::min(since[source.event_type], source.times.first);
    FeatureWriter writer(decision_->features, job_.outputs, id_column_, wanted_rows_);
    if (keyed_) {
      keyed_->compute(
          [&](uint32_t block, int64_t line) { return place_of(*source_of_block_[block], line); });
      keyed_->write(since, writer);
    } else {
      compute_row_by_row(since, writer);
    }
    writer.commit();
  }

  // As a server would, with all of the history in memory.
  void compute_row_by_row(std::span<const int64_t> since, FeatureWriter& writer) {
    const std::vector<decision::FeatureSet::Feature>& listed = decision_->features.listed;
    decision::ValueStore texts;
    std::vector<std::vector<decision::Value>> features(events_.size());
    compute_history(
        decision_, events_, job_.order,
        [&](size_t index) { return place_of(*places_[index].first, places_[index].second); },
        [&](size_t index, const decision::Evaluator& evaluator) {
          for (const decision::FeatureSet::Feature& feature : listed)
            features[index].push_back(texts.keep(evaluator.frame().values[feature.slot]));
        },
        {}, since);
    constexpr size_t kRowsInPart = 16'384;
    FeatureWriter::Part part = writer.make_part();
    std::vector<decision::Value> values(decision_->features.requests().value_count);
    for (size_t row = 0; row < events_.size(); ++row) {
      for (size_t i = 0; i < features[row].size(); ++i) values[listed[i].slot] = features[row][i];
      if (events_[row].is_wanted) writer.add(events_[row].body.id, values, part);
      if ((row + 1) % kRowsInPart == 0) writer.write(part);
    }
    writer.write(part);
  }

  const BackfillJob& job_;
  const decision::Vault no_key_;
  std::shared_ptr<const decision::Decision> decision_;
  std::optional<decision::Version> version_;
  std::optional<decision::NamedList> only_;
  std::vector<Source> sources_;
  std::vector<const Source*> source_of_block_;
  std::optional<decision::Stores> stores_;
  std::optional<decision::HistoryLoader> loader_;

  // The history goes to the first of these if it can.
  std::optional<history::KeyedHistory> keyed_;
  std::vector<decision::PastEvent> events_;
  std::vector<std::pair<const Source*, int64_t>> places_;  // Of those.

  TableColumn id_column_;
  int64_t wanted_rows_ = 0;
  bool has_arrivals_ = false;
  std::vector<std::string> notes_;
};

}  // namespace

std::vector<std::string> backfill(const BackfillJob& job) { return Backfiller(job).run(); }

}  // namespace tael
