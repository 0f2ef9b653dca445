#include "jobs/backfill.h"

#include "api/backends.h"
#include "base/file.h"
#include "base/settings.h"
#include "jobs/overwrite.h"
#include "jobs/subgraph_files.h"
#include "jobs/value_writer.h"

namespace tael {
namespace {

class Backfiller {
 public:
  explicit Backfiller(const BackfillJob& job) : job_(job) {}

  Backfill run() && {
    prepare();
    std::optional<decision::NamedList> only;
    if (!job_.only.empty())
      only = at_place(job_.only,
                      [&] { return decision::NamedList::from_lines(read_file(job_.only).text()); });

    std::optional<decision::Stores> stores;
    std::optional<decision::HistoryLoader> loader;
    if (job_.loads()) loader.emplace(decision_, stores.emplace(job_.stores, false), job_.tenant);
    bool has_arrivals = false;
    const auto read_all = [&] {
      for (Source& source : sources_) {
        read(source, [&](decision::RequestRow& row) {
          decision::PastEvent event{source.event_type, std::move(row.body), row.time};
          event.arrived = row.arrived;
          event.has_own_id = row.has_own_id;
          has_arrivals |= row.arrived.has_value();
          if (loader) loader->add(event, place_of({&source, row.line}));
          if (!job_.computes_features) return;
          event.is_wanted = source.event_type == 0 && (!only || only->contains(row.id));
          rows_.push_back({&source, row.line, result_.features.ids.size()});
          if (event.is_wanted) result_.features.ids.push_back(std::move(row.id));
          events_.push_back(std::move(event));
        });
      }
    };
    if (loader)
      note_totals(loader->load(read_all));
    else
      read_all();
    if (!has_arrivals && !job_.reading.arrived.empty()) {
      fail(ErrorCode::InvalidArgument, "{}: no file has times in a column {}",
           setting_name("--arrived"), in_quotes(job_.reading.arrived));
    }
    if (job_.computes_features) compute_features();
    return std::move(result_);
  }

 private:
  struct Source {
    int32_t event_type = 0;
    std::string path;
    std::string_view unit;  // What its lines count, once it is open.
  };
  struct Row {
    const Source* source = nullptr;
    int64_t line = 0;
    size_t place = 0;  // In the table of features, if it is wanted there.
  };

  static std::string place_of(const Row& row) {
    return fmt::format("{}: {} {}", table_name(row.source->path), row.source->unit, row.line);
  }

  void prepare() {
    const FilesRead loaded;
    decision_ = decision::load_decision(job_.folder, {make_backend({})});
    refuse_to_overwrite(loaded, job_.output);
    list_sources();
    if (!job_.subgraphs.empty() && decision_->features.subgraphs.empty())
      fail(ErrorCode::InvalidArgument, "{} needs a feature that is a subgraph",
           setting_name("--subgraphs"));
    if (job_.computes_features && job_.history.empty()) {
      fail(ErrorCode::InvalidArgument, "name the HISTORY whose features to compute, or give {}",
           setting_name("--state"));
    }
    if (job_.output.empty()) return;
    for (const Source& source : sources_) refuse_to_overwrite(source.path, job_.output);
    refuse_to_overwrite(job_.only, job_.output);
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
             (window.aligned_to && reads(*window.aligned_to));
    };
    return job_.computes_features && !field.is_array() &&
           (std::ranges::any_of(features.derived, reads, &decision::Derived::expression) ||
            std::ranges::any_of(features.lookups, looks_up) ||
            std::ranges::any_of(features.windows, bounds));
  }

  decision::RequestFileOptions options_for(const Source& source) const {
    const decision::EventType& event_type = decision_->features.event_types[source.event_type];
    decision::RequestFileOptions options = job_.reading;
    if (source.event_type != 0 && !job_.history.empty()) options.table.id.clear();
    if (event_type.time_slot) options.time.clear();
    options.ids_are_kept = job_.loads() || sources_.size() > 1;
    // History needs no column for an input that nothing here reads.
    const bool goes_by_position = options.table.by_position || options.table.header_line == 0;
    for (size_t i = 0; i < event_type.fields.size() && !goes_by_position; ++i) {
      const decision::InputField& field = event_type.fields[i];
      if (!event_type.feeds_windows[i] && !(source.event_type == 0 && feeds_features(field)))
        options.absent.push_back(field.name);
    }
    return options;
  }

  void read(Source& source, FunctionRef<void(decision::RequestRow&)> visit) {
    const std::string name = table_name(source.path);
    const auto file = at_place(name, [&] {
      return std::make_unique<decision::RequestFile>(
          source.path, decision_->features.event_types[source.event_type], options_for(source));
    });
    source.unit = file->unit();
    if (source.event_type == 0) result_.features.id = file->id_column();
    std::vector<decision::RequestRow> rows;
    for (Block block; at_place(name, [&] { return file->read(block); }); rows.clear()) {
      at_place(name, [&] {
        file->for_each(block, [&](decision::RequestRow& row) {
          if (!row.problem.empty())
            fail(ErrorCode::InvalidArgument, "{} {}: {}", source.unit, row.line, row.problem);
          rows.push_back(std::move(row));
          return true;
        });
      });
      for (decision::RequestRow& row : rows) visit(row);
    }
    for (const std::string& note : file->notes()) result_.notes.push_back(name + ": " + note);
  }

  void note_totals(const decision::HistoryLoader::Totals& totals) {
    result_.notes.push_back(
        fmt::format("added {}; {} known already", counted(totals.added, "event"), totals.known));
  }

  void note_gaps() {
    const decision::FeatureSet& features = decision_->features;
    if (decision_->reads_redis())
      result_.notes.emplace_back("Redis has no history, so its look-ups take their 'otherwise'");
    for (int32_t event_type = 1; event_type < std::ssize(features.event_types); ++event_type) {
      if (std::ranges::count(sources_, event_type, &Source::event_type) > 0) continue;
      result_.notes.push_back(fmt::format("with no {0} {1}=FILE, the windows over {1} are empty",
                                          setting_name("--events"),
                                          features.event_types[event_type].name));
    }
  }

  void compute_features() {
    note_gaps();
    FeatureTable& table = result_.features;
    std::vector<int32_t> slots;
    for (const decision::FeatureSet::Feature& feature : decision_->features.listed) {
      if (feature.is_tensors) continue;
      slots.push_back(feature.slot);
      table.columns.push_back(
          {feature.name, feature.type, std::vector<decision::Value>(table.ids.size())});
    }
    const std::vector<decision::Subgraph>& subgraphs = decision_->features.subgraphs;
    std::vector samples(job_.subgraphs.empty() ? 0 : subgraphs.size(),
                        std::vector<std::string>(table.ids.size()));
    compute_history(
        decision_, events_, job_.order, [&](size_t index) { return place_of(rows_[index]); },
        [&](size_t index, const decision::Evaluator& evaluator) {
          const std::vector<decision::Value>& values = evaluator.frame().values;
          const size_t place = rows_[index].place;
          for (size_t i = 0; i < slots.size(); ++i)
            table.columns[i].values[place] = table.texts->keep(values[slots[i]]);
          for (size_t i = 0; i < samples.size(); ++i)
            samples[i][place] = values[subgraphs[i].slot].string();
        });
    for (size_t i = 0; i < samples.size(); ++i) {
      write_subgraph_files(subgraphs[i],
                           std::vector<std::string_view>(samples[i].begin(), samples[i].end()),
                           job_.subgraphs);
    }
    if (!job_.output.empty()) table.write(job_.output);
  }

  const BackfillJob& job_;
  std::shared_ptr<const decision::Decision> decision_;
  std::vector<Source> sources_;
  std::vector<decision::PastEvent> events_;
  std::vector<Row> rows_;  // For each of those.
  Backfill result_;
};

}  // namespace

void FeatureTable::write(const std::string& path) const {
  std::vector<ValueColumn> names;
  for (const Column& column : columns) names.push_back({column.name, column.type});
  ValueWriter writer(path, id, names);
  std::vector<decision::Value> values(columns.size());
  for (size_t row = 0; row < ids.size(); ++row) {
    for (size_t i = 0; i < columns.size(); ++i) values[i] = columns[i].values[row];
    writer.add_row(ids[row], values);
  }
  writer.commit();
}

Backfill backfill(const BackfillJob& job) { return Backfiller(job).run(); }

}  // namespace tael
