#include "decision/engine/backfill.h"

#include "api/backends.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/state_flags.h"
#include "cli/table_flags.h"
#include "decision/engine/request_file.h"
#include "jobs/overwrite.h"
#include "jobs/subgraph_files.h"
#include "table/csv_writer.h"
#include "table/table.h"

namespace tael::cli {
namespace {

class BackfillCommand : public Command {
 public:
  Options options() override {
    return Options{
               {"FOLDER", &folder_, "", "A decision folder", true},
               {"HISTORY", &history_, "", "Past requests, as 'tael decide' takes them"},
               {"--events", &event_files_, "NAME=FILE",
                "Past events of this name, such as repayments; may be repeated"},
               {"-o,--output", &output_, "OUT.csv",
                "Where to write each request's features (default: standard output, unless they are "
                "loaded into a store)"},
               {"--subgraphs", &subgraphs_, "DIR",
                "Write each subgraph's tensors here, as NPY, in the order of the features"},
               {"--only", &only_, "FILE",
                "Write only the requests whose ids are lines of this file"},
               {"--id", &id_, "COL",
                "The column that names each row (default: id, or else its line)"},
               {"--time", &time_, "COL",
                "The column of times, where the decision has no input for them"},
               {.names = "--order",
                .target = &order_,
                .value = "time|arrival",
                .help =
                    "Whether a row sees all that took place before it (the default), or only the "
                    "rows above it, as a server that got them in this order would have",
                .choices = {"time", "arrival"}},
           } +
           stores_.options("Add the events to this folder's windows, once for each id") +
           Options{{"--tenant", &tenant_, "NAME", "Whose ids they are (default: default)"}} +
           table_.options("Reading a table");
  }

  std::string notes() const override {
    return "Examples:\n  tael backfill fraud payments.csv -o features.csv\n"
           "  tael backfill fraud payments.csv --events chargebacks=chargebacks.csv --state state";
  }

  Exit run() override {
    const FilesRead loaded;
    decision_ = decision::load_decision(folder_, {make_backend({})});
    refuse_to_overwrite(loaded, output_);
    list_sources();
    const decision::StoreOptions stores = stores_.resolve();
    const bool loads = !stores.state.path.empty() || stores.shares_state;
    const bool writes = !loads || !output_.empty() || !subgraphs_.empty();
    if (!subgraphs_.empty() && decision_->features.subgraphs.empty())
      fail(ErrorCode::InvalidArgument, "--subgraphs needs a feature that is a subgraph");
    std::optional<decision::NamedList> only;
    if (!only_.empty())
      only =
          at_place(only_, [&] { return decision::NamedList::from_lines(read_file(only_).text()); });
    if (writes && history_.empty())
      fail(ErrorCode::InvalidArgument,
           "name the HISTORY whose features to compute, or give --state");
    for (const Source& source : sources_) {
      if (!output_.empty()) refuse_to_overwrite(source.path, output_);
    }

    std::optional<decision::Stores> opened;
    std::optional<decision::HistoryLoader> loader;
    if (loads) loader.emplace(decision_, opened.emplace(stores, false), tenant_);
    for (const Source& source : sources_) {
      read(source, loads || sources_.size() > 1, [&](decision::RequestRow& row) {
        decision::PastEvent event{source.event_type, std::move(row.body), row.time};
        if (loads) loader->add(event, place_of({&source, row.line}));
        if (!writes) return;
        event.is_wanted = source.event_type == 0 && (!only || only->contains(row.id));
        events_.push_back(std::move(event));
        rows_.push_back({&source, row.line, std::move(row.id)});
      });
    }
    if (loads) finish_loading(*loader);
    if (writes) write_features();
    return Exit::Success;
  }

 private:
  struct Source {
    int32_t event_type = 0;
    std::string path;
  };
  struct Row {
    const Source* source = nullptr;
    int64_t line = 0;
    std::string text;                  // Its id, and then its line of CSV.
    std::vector<std::string> samples;  // By subgraph.
  };

  static std::string place_of(const Row& row) {
    return fmt::format("{}: line {}", table_name(row.source->path), row.line);
  }

  // Events come first, so that a request sees one of its own moment.
  void list_sources() {
    const std::vector<decision::EventType>& event_types = decision_->features.event_types;
    for (const std::string& given : event_files_) {
      const size_t equals = given.find('=');
      const auto event_type =
          std::ranges::find(event_types.begin() + 1, event_types.end(), given.substr(0, equals),
                            &decision::EventType::name);
      if (equals == given.npos || event_type == event_types.end()) {
        fail(ErrorCode::InvalidArgument,
             "--events takes NAME=FILE, with a name under the folder's 'events', not '{}'", given);
      }
      sources_.push_back(
          {static_cast<int32_t>(event_type - event_types.begin()), given.substr(equals + 1)});
    }
    if (!history_.empty()) sources_.push_back({0, history_});
    if (sources_.empty()) fail(ErrorCode::InvalidArgument, "name a HISTORY file, or give --events");
    if (order_ == "arrival" && sources_.size() > 1)
      fail(ErrorCode::InvalidArgument,
           "several files have no one order of arrival: leave out --order");
  }

  void read(const Source& source, bool ids_are_kept,
            FunctionRef<void(decision::RequestRow&)> visit) const {
    const decision::EventType& event_type = decision_->features.event_types[source.event_type];
    const bool names_id = source.event_type == 0 || history_.empty();
    const decision::RequestFileOptions options{table_.resolve(names_id ? id_ : "", ""),
                                               decision::EventType::Purpose::Event,
                                               event_type.time_slot ? "" : time_, ids_are_kept};
    const std::string name = table_name(source.path);
    const auto file = at_place(name, [&] {
      return std::make_unique<decision::RequestFile>(source.path, event_type, options);
    });
    std::vector<decision::RequestRow> rows;
    for (Block block; at_place(name, [&] { return file->read(block); }); rows.clear()) {
      at_place(name, [&] {
        file->for_each(block, [&](decision::RequestRow& row) {
          if (!row.problem.empty())
            fail(ErrorCode::InvalidArgument, "line {}: {}", row.line, row.problem);
          rows.push_back(std::move(row));
          return true;
        });
      });
      for (decision::RequestRow& row : rows) visit(row);
    }
    for (const std::string& note : file->notes()) fmt::print(stderr, "tael: {}: {}\n", name, note);
  }

  void finish_loading(decision::HistoryLoader& loader) const {
    const decision::HistoryLoader::Totals totals = loader.finish();
    fmt::print(stderr, "tael: added {}; {} known already\n", counted(totals.added, "event"),
               totals.known);
  }

  void warn_of_gaps() const {
    const decision::FeatureSet& features = decision_->features;
    if (decision_->reads_redis())
      fmt::print(stderr, "tael: Redis has no history, so its look-ups take their 'otherwise'\n");
    for (int32_t event_type = 1; event_type < std::ssize(features.event_types); ++event_type) {
      if (std::ranges::count(sources_, event_type, &Source::event_type) > 0) continue;
      fmt::print(stderr, "tael: with no --events {0}=FILE, the windows over {0} are empty\n",
                 features.event_types[event_type].name);
    }
  }

  void write_features() {
    warn_of_gaps();
    auto features = decision_->features.listed;
    std::erase_if(features, [](const auto& feature) { return feature.is_subgraph; });
    std::string cell;
    const auto visit = [&](size_t index, const decision::Evaluator& evaluator) {
      std::string line;
      append_csv_cell(rows_[index].text, line);
      for (const auto& feature : features) {
        cell.clear();
        append_value(evaluator.frame().values[feature.slot], cell);
        append_csv_cell(cell, line += ',');
      }
      rows_[index].text = line + '\n';
      if (subgraphs_.empty()) return;
      for (const decision::Subgraph& subgraph : decision_->features.subgraphs)
        rows_[index].samples.emplace_back(evaluator.frame().values[subgraph.slot].string());
    };
    compute_history(
        decision_, events_,
        order_ == "time" ? decision::HistoryOrder::Time : decision::HistoryOrder::Arrival,
        [&](size_t index) { return place_of(rows_[index]); }, visit);

    std::string csv;
    append_csv_cell(id_.empty() || column_number(id_) ? "id" : id_, csv);
    for (const auto& feature : features) append_csv_cell(feature.name, csv += ',');
    csv += '\n';
    for (size_t i = 0; i < rows_.size(); ++i) csv += events_[i].is_wanted ? rows_[i].text : "";
    if (!subgraphs_.empty()) write_subgraphs();
    if (output_.empty() || output_ == "-") return print_text(csv);
    OutputFile file(output_);
    file.write(csv);
    file.commit();
  }

  void write_subgraphs() const {
    const std::vector<decision::Subgraph>& subgraphs = decision_->features.subgraphs;
    for (size_t i = 0; i < subgraphs.size(); ++i) {
      std::vector<std::string_view> samples;
      for (const Row& row : rows_) {
        if (!row.samples.empty()) samples.push_back(row.samples[i]);
      }
      write_subgraph_files(subgraphs[i], samples, subgraphs_);
    }
  }

  std::string folder_;
  std::string history_;
  std::vector<std::string> event_files_;
  std::string output_;
  std::string subgraphs_;
  std::string only_;
  std::string id_;
  std::string time_;
  std::string order_ = "time";
  std::string tenant_ = "default";
  StoreFlags stores_;
  TableFlags table_;

  std::shared_ptr<const decision::Decision> decision_;
  std::vector<Source> sources_;
  std::vector<decision::PastEvent> events_;
  std::vector<Row> rows_;  // For each of those.
};

}  // namespace

std::unique_ptr<Command> make_backfill_command() { return std::make_unique<BackfillCommand>(); }

}  // namespace tael::cli
