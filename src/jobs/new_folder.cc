#include "jobs/new_folder.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include <unistd.h>

#include "api/backends.h"
#include "base/file.h"
#include "base/files_read.h"
#include "decision/folder/evaluator.h"
#include "decision/folder/schema.h"
#include "engine/score.h"
#include "ir/reason_codes.h"
#include "loader/loader.h"
#include "table/csv_writer.h"
#include "table/table.h"

namespace tael {
namespace {

// The types and the cut-off come from this many rows, so that memory is bounded.
constexpr size_t kMostDraftRows = 100'000;
constexpr size_t kReferenceRows = 100;

bool is_plain_name(std::string_view text) {
  const auto is_letter = [](char c) {
    return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  return !text.empty() && is_letter(text[0]) && !equal_ignoring_case(text, "null") &&
         std::ranges::all_of(text, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

// A string of JSON is one of YAML too.
std::string yaml_text(std::string_view text) {
  std::string quoted;
  JsonWriter(quoted).value(text);
  return is_plain_name(text) ? std::string(text) : quoted;
}

class FolderDrafter {
 public:
  FolderDrafter(const NewFolderJob& job, std::filesystem::path root)
      : job_(job), root_(std::move(root)) {}

  NewFolder draft() && {
    const Graph graph = copy_model();
    const RowSchema schema = at_place(job_.model, [&] { return RowSchema(graph); });
    at_place(table_name(job_.data), [&] { read_rows(schema); });
    write("decision.yaml", inputs_and_model() + "otherwise: approve\n");
    score_rows(is_higher_better(graph));
    write_reference(schema);
    write("decision.yaml", inputs_and_model() + rules_and_reasons(graph));
    write("decision.schema.json", decision::folder_schema());
    write_tests();
    return std::move(result_);
  }

 private:
  struct Row {
    std::vector<std::string> cells;  // By input, as Tael writes values. Empty for missing.
    double risk = 0;                 // The score, with its sign such that higher is worse.
  };

  void write(const std::string& name, std::string_view bytes) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    OutputFile file(root_ / name);
    file.write(bytes);
    file.commit();
  }

  Graph copy_model() {
    std::filesystem::path model = std::filesystem::absolute(job_.model).lexically_normal();
    if (!model.has_filename()) model = model.parent_path();  // An MLflow model's folder.
    model_name_ = model.filename();
    Graph graph;
    std::vector<std::string> parts;
    {
      const FilesRead loaded;
      graph = load_graph(job_.model, job_.import);
      parts = loaded.paths();
    }
    for (const std::string& part : parts) {
      const std::filesystem::path name =
          std::filesystem::absolute(part).lexically_normal().lexically_relative(
              model.parent_path());
      check_model(*name.begin() != "..", "{} reads {}, which is outside its folder", job_.model,
                  part);
      check_model(
          name != "decision.yaml" && name != "decision.schema.json" && name != "reference.csv",
          "{} has the name of a file that the folder needs", part);
      write(name, read_file(part).text());
    }
    return graph;
  }

  // The class 1 is by custom the bad outcome, but a word could be either.
  bool is_higher_better(const Graph& graph) const {
    if (!job_.higher_is.empty()) return job_.higher_is == "better";
    const Output* score = find_score(graph);
    if (score != nullptr && score->labels.size() == 1) {
      const std::string& label = score->labels[0];
      check_model(
          parse_number(label, DecimalMark::PointOnly) == 1 || equal_ignoring_case(label, "true"),
          "the score of {} is the probability of the class {}: say with {} whether a higher score "
          "is worse or better",
          job_.model, in_quotes(label), job_.table.flag("higher-is"));
    }
    return higher_is_better(graph);
  }

  void read_rows(const RowSchema& schema) {
    const std::unique_ptr<Table> table = open_table(job_.data, schema, job_.table);
    const std::vector<int32_t>& columns = table->columns().sources;
    name_inputs(schema, *table);
    const std::unique_ptr<RecordParser> parser = table->make_parser();
    std::vector<bool> may_be_bool;
    for (const Field& field : schema.fields())
      may_be_bool.push_back(field.takes_number() || field.categories);
    for (Block block; rows_.size() < kMostDraftRows && table->read(block);) {
      parser->start(block);
      for (Record record; rows_.size() < kMostDraftRows && parser->next(record);) {
        if (record.is_empty_row) continue;
        if (!record.problem.empty())
          fail(ErrorCode::InvalidArgument, "line {}: {}", record.line, record.problem);
        Row& row = rows_.emplace_back();
        for (size_t i = 0; i < inputs_.size(); ++i) {
          const std::string_view cell = trim(record.cells[columns[i]]);
          const auto value = value_from_text(cell, inputs_[i].type, block.style);
          if (!value) {
            fail(ErrorCode::InvalidArgument, "line {}, column {}: {} is not a number", record.line,
                 table->header().describe(columns[i]), in_quotes(cell));
          }
          append_value(*value, row.cells.emplace_back());
          inputs_[i].optional |= !value->is_present();
          if (value->is_present() && !equal_ignoring_case(cell, "true") &&
              !equal_ignoring_case(cell, "false"))
            may_be_bool[i] = false;
        }
      }
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (may_be_bool[i]) make_bool(i);
    }
    if (rows_.size() == kMostDraftRows)
      result_.notes.push_back(fmt::format("only the first {} rows were read", kMostDraftRows));
    std::ranges::copy(table->notes(), std::back_inserter(result_.notes));
  }

  // Requests will say true and false where the table does, whatever the model makes of them.
  void make_bool(size_t input) {
    for (Row& row : rows_) {
      std::string& cell = row.cells[input];
      if (cell.empty()) continue;
      cell = parse_number(cell, DecimalMark::PointOnly) == 1 ? "true" : "false";
      inputs_[input].type = decision::Type::Bool;
    }
  }

  // An input has the name of the model's column or, if the model has none for it, of the table's.
  void name_inputs(const RowSchema& schema, const Table& table) {
    const std::vector<std::string>& header = table.header().names;
    for (size_t i = 0; i < schema.fields().size(); ++i) {
      const Field& field = schema.fields()[i];
      std::string name = field.name;
      if (!field.needs_name && !header.empty() && !trim(header[table.columns().sources[i]]).empty())
        name = trim(header[table.columns().sources[i]]);
      goes_by_position_ |= name != field.name;
      inputs_.push_back(
          {name, field.takes_number() ? decision::Type::Number : decision::Type::String});
    }
    // The model needs a name that no input has.
    while (std::ranges::count(inputs_, model_key_, &decision::InputField::name) > 0)
      model_key_ += "_model";
  }

  std::string inputs_and_model() const {
    std::string yaml = fmt::format(
        "# yaml-language-server: $schema=decision.schema.json\n"
        "# Written by 'tael init'. Edit it, and check each change with 'tael test'.\nname: {}\n\n"
        "# An input is optional if the table had gaps in it.\ninputs:\n",
        yaml_text(std::filesystem::absolute(job_.folder + "/")
                      .lexically_normal()
                      .parent_path()
                      .filename()
                      .string()));
    std::vector<std::string> names;
    for (const decision::InputField& input : inputs_) {
      yaml += fmt::format("  {}: {}{}\n", names.emplace_back(yaml_text(input.name)),
                          input.optional ? "optional " : "", type_name(input.type));
    }
    yaml += fmt::format("\nmodels:\n  {}:\n    file: {}\n", model_key_, yaml_text(model_name_));
    if (goes_by_position_) yaml += fmt::format("    inputs: [{}]\n", join(names));
    if (!job_.higher_is.empty()) yaml += fmt::format("    higher_is: {}\n", job_.higher_is);
    if (job_.import.all_rounds) yaml += "    all_rounds: true\n";
    if (job_.import.missing) yaml += fmt::format("    missing: {}\n", *job_.import.missing);
    names.clear();
    std::ranges::transform(job_.import.category_columns, std::back_inserter(names), yaml_text);
    if (!names.empty()) yaml += fmt::format("    category_columns: [{}]\n", join(names));
    return yaml;
  }

  const decision::Verdict& decide(const Row& row, decision::Evaluator& evaluator) const {
    decision::Inputs given;
    for (size_t i = 0; i < inputs_.size(); ++i)
      given.add(inputs_[i].name, *value_from_text(row.cells[i], inputs_[i].type));
    evaluator.read_inputs(given, 0, [](std::string_view) { return false; });
    return evaluator.decide(std::nullopt, [] { return std::optional<decision::CachedScore>(); });
  }

  // Sorts the rows from the safest, and sets the cut-off.
  void score_rows(bool is_higher_better) {
    decision::Evaluator evaluator(decision::load_decision(root_, {make_backend({})}));
    const std::optional<int32_t> slot =
        evaluator.decision().scope.find_variable(model_key_ + ".score");
    check_model(slot && !evaluator.decision().models[0].files[0].winner &&
                    evaluator.decision().scope.variables()[*slot].type == decision::Type::Number,
                "{} must give one score, for a cut-off to be set on", job_.model);
    const double sign = is_higher_better ? -1 : 1;
    std::string problem;
    for (Row& row : rows_) {
      const Status status = attempt([&] {
        if (const auto& failure = decide(row, evaluator).failure)
          throw Error(ErrorCode::InvalidArgument, failure->detail);
      });
      row.risk = status.ok() ? sign * evaluator.frame().values[*slot].number() : NAN;
      if (problem.empty()) problem = status.message;
    }
    if (const auto count =
            std::erase_if(rows_, [](const Row& row) { return std::isnan(row.risk); }))
      result_.notes.push_back(
          fmt::format("left out {} that could not be scored: {}", counted(count, "row"), problem));
    std::ranges::stable_sort(rows_, {}, &Row::risk);
    if (rows_.empty() || rows_.front().risk == rows_.back().risk) {
      fail(ErrorCode::InvalidArgument, "{}: a cut-off needs rows with different scores{}",
           table_name(job_.data), problem.empty() ? "" : "; " + problem);
    }
    set_cut_off(sign);
  }

  // It lies between two neighbouring scores, with as few digits as that allows.
  void set_cut_off(double sign) {
    const auto last =
        static_cast<size_t>((1 - job_.decline_share) * static_cast<double>(rows_.size() - 1));
    auto first_declined = std::ranges::upper_bound(rows_, rows_[last].risk, {}, &Row::risk);
    if (first_declined == rows_.end())
      first_declined = std::ranges::lower_bound(rows_, rows_[last].risk, {}, &Row::risk);
    const double low = first_declined[-1].risk;
    double cut_off = low;
    for (int digits = 17; digits > 0; --digits) {
      const double rounded =
          *parse_number(fmt::format("{:.{}g}", std::midpoint(low, first_declined->risk), digits),
                        DecimalMark::PointOnly);
      if (rounded >= low && rounded < first_declined->risk) cut_off = rounded;
    }
    result_.rule = fmt::format("{}.score {} {}", model_key_, sign > 0 ? '>' : '<', sign * cut_off);
    result_.rows = std::ssize(rows_);
    result_.declined = rows_.end() - first_declined;
  }

  void write_reference(const RowSchema& schema) const {
    std::string csv;
    const auto add_line = [&](const auto& items, auto text_of) {
      const size_t start = csv.size();
      for (const auto& item : items) {
        append_csv_cell(std::invoke(text_of, item), csv);
        csv += ',';
      }
      csv.pop_back();
      if (csv.find_first_not_of(',', start) == std::string::npos)
        csv.resize(start);
      else
        csv += '\n';
    };
    add_line(schema.fields(), &Field::name);
    const auto approved = std::span(rows_).first(result_.rows - result_.declined);
    for (const Row& row : approved.last(std::min(kReferenceRows, approved.size())))
      add_line(row.cells, std::identity());
    write("reference.csv", csv);
  }

  std::string rules_and_reasons(const Graph& graph) const {
    std::string yaml = fmt::format(
        "    reference: reference.csv  # Applicants who only just pass. Reasons are measured "
        "against them.\n\n"
        "outcomes: [approve, review, decline]\n\nrules:\n"
        "  # This declines {} of the {} in the table. Choose your own cut-off.\n"
        "  - {{name: cut-off, when: {}, then: decline, reasons_from: {}}}\notherwise: approve\n\n"
        "# Reword each text for the applicant, and join the features that mean one "
        "thing.\nreasons:\n",
        result_.declined, counted(result_.rows, "row"), result_.rule, model_key_);
    if (const Output* own = find_reason_points(graph)) {
      for (const std::string& code : own->labels)
        yaml += fmt::format("  {0}: {0}\n", yaml_text(code));
    } else {
      for (const decision::InputField& input : inputs_)
        yaml += fmt::format("  {0}: {{text: {0}, features: [{0}]}}\n", yaml_text(input.name));
      for (const decision::InputField& input : inputs_) {
        const std::string code = input.name + "_missing";
        if (!input.optional || std::ranges::count(inputs_, code, &decision::InputField::name) > 0)
          continue;
        yaml += fmt::format("  {}: {}\n", yaml_text(code),
                            yaml_text("No information on " + input.name));
      }
    }
    return yaml + "\nservice:\n  on_failure: review\n";
  }

  void write_tests() const {
    decision::Evaluator evaluator(decision::load_decision(root_, {make_backend({})}));
    std::string yaml = "# Two rows of the table, with what the first policy made of them.\n";
    for (const Row* row : {&rows_.front(), &rows_.back()}) {
      yaml += fmt::format("- name: the {} applicant\n  inputs:\n",
                          row == &rows_.front() ? "safest" : "riskiest");
      for (size_t i = 0; i < inputs_.size(); ++i) {
        const std::string& cell = row->cells[i];
        if (cell.empty()) continue;
        yaml += fmt::format("    {}: {}\n", yaml_text(inputs_[i].name),
                            inputs_[i].type == decision::Type::String ? yaml_text(cell) : cell);
      }
      const decision::Verdict& verdict = decide(*row, evaluator);
      std::vector<std::string> codes;
      for (const decision::Reason& reason : verdict.reasons)
        codes.push_back(yaml_text(evaluator.decision().reasons[reason.code].code));
      yaml +=
          fmt::format("  expect: {{outcome: {}, reasons: [{}]}}\n", verdict.outcome, join(codes));
    }
    write("tests/first.yaml", yaml);
  }

  const NewFolderJob& job_;
  std::filesystem::path root_;
  std::string model_name_;
  std::string model_key_ = "risk";
  std::vector<decision::InputField> inputs_;  // For each of the model's fields.
  bool goes_by_position_ = false;
  std::vector<Row> rows_;
  NewFolder result_;
};

// The draft is gone by the time that a message is read, so neither its name nor its lines would
// help.
std::string without_draft(std::string message, const std::string& draft,
                          const std::string& folder) {
  if (message.starts_with(draft + "/decision.yaml:"))
    message.erase(0, message.find(": ", draft.size()) + 2);
  if (const size_t at = message.find(draft); at != message.npos)
    message.replace(at, draft.size(), folder);
  return message;
}

}  // namespace

NewFolder write_new_folder(const NewFolderJob& job) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::absolute(job.folder + "/").lexically_normal().parent_path();
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder)))
    fail(ErrorCode::InvalidArgument, "{} is in use: name a new folder, or an empty one",
         job.folder);
  const fs::path draft = fmt::format("{}.{}.partial", folder.string(), getpid());
  std::error_code left_behind;
  try {
    NewFolder result = FolderDrafter(job, draft).draft();
    fs::rename(draft, folder);
    return result;
  } catch (const Error& error) {
    fs::remove_all(draft, left_behind);
    throw Error(error.code(), without_draft(error.what(), draft, job.folder));
  } catch (const fs::filesystem_error& error) {
    fs::remove_all(draft, left_behind);
    fail(ErrorCode::InvalidArgument, "cannot write {}: {}", job.folder, error.code().message());
  } catch (...) {
    fs::remove_all(draft, left_behind);
    throw;
  }
}

}  // namespace tael
