#include "decision/engine/request_file.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/hex.h"
#include "base/progress.h"
#include "base/utf8.h"
#include "decision/crypto/digest.h"
#include "decision/rules/entries.h"
#include "json/copy.h"
#include "table/csv_layout.h"
#include "table/csv_writer.h"
#include "table/formats.h"
#include "table/json_record.h"
#include "table/number_advice.h"

namespace tael::decision {
namespace {

constexpr std::string_view kJsonGaps = " \t\r\n,";

// The column of this name or, failing that, one with its name_key.
std::optional<int32_t> find_column(std::span<const std::string> names, std::string_view name) {
  auto found = std::ranges::find(names, name);
  if (found == names.end()) found = std::ranges::find(names, name_key(name), name_key);
  if (found == names.end()) return std::nullopt;
  return static_cast<int32_t>(found - names.begin());
}

// The members of a row of JSON, found as the columns of a header are.
class JsonRow {
 public:
  JsonRow(const JsonValue& object, const EventType& event_type)
      : object_(object), event_type_(event_type) {}

  // Null if there is none, but not for a member that is null.
  const JsonValue* find(std::string_view name) {
    for (const JsonValue& member : object_) {
      if (member.key() == name) return &member;
    }
    if (!others_) {
      others_.emplace();
      for (const JsonValue& member : object_) {
        if (event_type_.find(member.key()) == nullptr)
          others_->emplace_back(name_key(member.key()), &member);
      }
    }
    const std::string wanted = others_->empty() ? "" : name_key(name);
    const JsonValue* found = nullptr;
    for (const auto& [key, member] : *others_) {
      if (key != wanted || key.empty()) continue;
      if (found != nullptr) {
        fail(ErrorCode::InvalidArgument, "the keys {} and {} could both be {}",
             in_quotes(found->key()), in_quotes(member->key()), in_quotes(name));
      }
      found = member;
    }
    return found;
  }

  std::string_view text_of(std::string_view name) {
    const JsonValue* member = name.empty() ? nullptr : find(name);
    return member && !member->is(JsonValue::Kind::Null) ? GivenValue::of(*member).text
                                                        : std::string_view();
  }

 private:
  const JsonValue& object_;
  const EventType& event_type_;
  // The members that are not exactly a field, each with its name_key.
  std::optional<std::vector<std::pair<std::string, const JsonValue*>>> others_;
};

bool is_request(const JsonValue& object) {
  const JsonValue* inputs = object.find("inputs");
  return inputs != nullptr && inputs->is(JsonValue::Kind::Object);
}

// Gives a row its times, and an id if it has none.
void settle_row(const RequestFileOptions& options, std::string_view time, std::string_view arrived,
                RequestRow& row) {
  const auto time_in = [](const std::string& column, std::string_view cell) {
    if (const std::optional<int64_t> parsed = parse_time(trim(cell))) return *parsed;
    fail(ErrorCode::InvalidArgument, "{} must be {}, not {}", in_quotes(column),
         describe_type(Type::Timestamp), in_quotes(cell));
  };
  if (!options.time.empty()) row.time = time_in(options.time, time);
  if (!arrived.empty() && !trim(arrived).empty()) row.arrived = time_in(options.arrived, arrived);
  row.has_own_id = !row.id.empty();
  if (row.id.empty()) row.id = std::to_string(row.line);
}

}  // namespace

// Collects a row's inputs. Where its id is made from them, it also spells them as JSON, since that
// is the text whose digest earlier loads of the same file have stored.
class RequestFile::RowBuilder {
 public:
  RowBuilder(const RequestFileOptions& options, RequestRow& row) : options_(options), row_(row) {
    if (row.id.empty() && options.ids_are_kept) json_.emplace(spelling_).begin_object();
  }

  void add(std::string_view name, const Value& value) {
    inputs_.add(name, value);
    if (json_) write_value(value, json_->key(name));
  }

  void add(std::string_view name, std::span<const double> numbers) {
    inputs_.add(name, numbers);
    if (!json_) return;
    json_->key(name).begin_array();
    for (const double number : numbers) write_value(Value::of_number(number), *json_);
    json_->end_array();
  }

  void add(std::string_view name, const JsonValue& value) {
    inputs_.add(name, value);
    if (json_) copy_json(value, json_->key(name));
  }

  // A list or an object, as a cell spells it.
  void add_json_cell(std::string_view name, std::string_view cell) {
    if (means_missing(trim(cell))) return add(name, Value());
    thread_local JsonDocument document;
    const Status read = attempt([&] { add(name, document.parse(cell)); });
    if (read.ok()) return;
    fail(ErrorCode::InvalidArgument,
         "the input '{}' must be JSON, as json.dumps writes it, and not {}: {}", name,
         in_quotes(cell), read.message);
  }

  // Gives the row its times, its id and its body.
  void finish(std::string_view time, std::string_view arrived) {
    settle_row(options_, time, arrived, row_);
    if (json_) {
      json_->end_object();
      spelling_ += options_.id_scope;
      row_.id += "-" + to_hex(sha256_of_parts({spelling_, time}).view(8));
    }
    row_.body = RequestBody::of(row_.id, std::move(inputs_));
  }

 private:
  const RequestFileOptions& options_;
  RequestRow& row_;
  Inputs inputs_;
  std::string spelling_;
  std::optional<JsonWriter> json_;
};

RequestFile::RequestFile(const std::string& path, const EventType& event_type,
                         RequestFileOptions options)
    : event_type_(event_type), options_(std::move(options)) {
  std::vector<const InputField*> fields;
  for (const InputField& field : event_type.fields) fields.push_back(&field);
  for (const InputField& object : event_type.objects) fields.push_back(&object);
  const RowSchema whole = schema_of(fields);
  TableFile file = open_table_file(path, whole, options_.table);
  if (file.batches) {
    open_columns(find_arrow_header(*file.batches, whole), [&](const RowSchema& schema) {
      return open_arrow_table(std::move(file.batches), schema, options_.table);
    });
    return;
  }
  text_ = open_text(std::move(file.bytes), whole, options_.table);
  const std::string_view head = text_->head();
  const size_t start = head.find_first_not_of(" \t\r\n");
  if (options_.table.delimiter || (head[start] != '{' && !is_json(head))) {
    open_columns(find_csv_layout(head, text_->head_is_all(), whole, options_.table).header,
                 [&](const RowSchema& schema) {
                   return open_csv_table(std::move(text_), schema, options_.table);
                 });
    return;
  }
  is_one_array_ = head[start] == '[';
  check_json_keys(head.substr(start + (is_one_array_ ? 1 : 0)));
  if (is_one_array_) text_->skip(start + 1);
}

RequestFile::~RequestFile() = default;

bool RequestFile::may_be_absent(const InputField& field) const {
  return std::ranges::count(options_.absent, field.name) > 0 ||
         (field.owner &&
          std::ranges::count(options_.absent, event_type_.objects[*field.owner].name) > 0);
}

// An object may have a column of its own, in place of those of its members or beside them.
void RequestFile::note_whole_objects(std::span<const std::string> columns) {
  for (const InputField& object : event_type_.objects) {
    if (!find_column(columns, object.name)) continue;
    event_type_.fields.push_back(object);
    options_.absent.push_back(object.name);
  }
}

// A required input that is lacking gets its message from the reader of tables, or from its row.
void RequestFile::refuse_lacking(std::span<const std::string> columns,
                                 std::string_view what) const {
  std::vector<std::string> lacking;
  std::vector<std::string> others(columns.begin(), columns.end());
  for (const InputField& field : event_type_.fields) {
    const bool is_spread = field.is_array() && what == "column";
    if (const auto column = find_column(columns, is_spread ? field.name + "_0" : field.name))
      std::erase(others, columns[*column]);
    else if (!field.optional && !may_be_absent(field))
      return;
    else if (!may_be_absent(field))
      lacking.push_back(field.name);
  }
  if (lacking.empty()) return;
  fail(ErrorCode::InvalidArgument,
       "there is no {0} for the input{1} {2}{3}. If an input is meant to be missing in every row, "
       "name it with {4}",
       what, lacking.size() == 1 ? "" : "s", list_in_quotes(lacking),
       others.empty() ? "" : fmt::format("; the other {}s are {}", what, list_in_quotes(others)),
       options_.table.flag("absent"));
}

// The keys of a table of JSON are those of its first block of rows. Requests are no table.
void RequestFile::check_json_keys(std::string_view head) {
  std::set<std::string, std::less<>> keys;
  bool has_rows = false;
  bool has_objects = false;
  JsonDocument document;
  for_each_json_record(head, [&](std::string_view text) {
    // A row that is not JSON is refused in its turn, with its line.
    attempt([&] {
      const JsonValue& object = document.parse(text).as_object("a row");
      has_objects = true;
      has_rows |= !is_request(object);
      for (const JsonValue& member : object) {
        if (!keys.contains(member.key())) keys.emplace(member.key());
      }
    });
  });
  const std::vector<std::string> names(keys.begin(), keys.end());
  if (const std::string& id = options_.table.id;
      has_objects && !id.empty() && !find_column(names, id)) {
    fail(ErrorCode::InvalidArgument, "{} {}: there is no such key; the rows have {}",
         options_.table.flag("id"), in_quotes(id), list_in_quotes(names));
  }
  note_whole_objects(names);
  if (has_rows) refuse_lacking(names, "key");
  // A later row may be the first to have one.
  for (const InputField& object : event_type_.objects) {
    if (event_type_.find(object.name) == nullptr) event_type_.fields.push_back(object);
  }
}

void RequestFile::open_columns(const Header& header,
                               FunctionRef<std::unique_ptr<Table>(const RowSchema&)> open) {
  TableOptions& options = options_.table;
  const bool goes_by_name = !header.names.empty() && !options.by_position;
  if (options.id.empty() && goes_by_name && find_column(header.names, "id")) options.id = "id";
  if (goes_by_name) note_whole_objects(header.names);
  if (goes_by_name) refuse_lacking(header.names, "column");
  std::vector<const InputField*> fields;
  for (const InputField& field : event_type_.fields) {
    const bool is_there = goes_by_name && find_column(header.names, column_names(field)[0]);
    if (is_there || !may_be_absent(field)) fields.push_back(&field);
  }
  if (fields.empty())
    fields.push_back(event_type_.fields.data());  // For the message that it is absent.
  table_ = open(schema_.emplace(schema_of(fields)));

  columns_.resize(event_type_.fields.size());
  for (size_t i = 0; i < schema_->fields().size(); ++i)
    columns_[fields[schema_->fields()[i].input] - event_type_.fields.data()].push_back(
        table_->columns().sources[i]);
  if (!options_.arrived.empty())
    arrived_column_ = find_column(table_->header().names, options_.arrived);
  if (arrived_column_) table_->need(*arrived_column_);
  if (!options_.time.empty()) time_column_ = need_column(options_.time, "times");
  if (!options_.outcome.empty()) outcome_column_ = need_column(options_.outcome, "outcomes");
}

int32_t RequestFile::need_column(const std::string& name, std::string_view of_what) {
  const std::optional<int32_t> column = find_column(table_->header().names, name);
  if (!column)
    fail(ErrorCode::InvalidArgument, "there is no column of {}, {}", of_what, in_quotes(name));
  table_->need(*column);
  return *column;
}

bool RequestFile::read(Block& block) {
  const auto whole_length = [](std::string_view text) {
    const size_t whole = for_each_json_record(text, [](std::string_view) {});
    // What is no record is passed on, to be refused with its line.
    const size_t next = text.find_first_not_of(kJsonGaps, whole);
    return whole > 0 || next == text.npos || text[next] == '{' ? whole : text.size();
  };
  const double share = table_ ? table_->share_read() : text_->share_read();
  const bool has_block =
      table_ ? table_->read(block) : text_->read(block, whole_length, "a bracket may never close");
  if (!has_block) return false;
  if (!first_line_) first_line_ = block.first_line;
  report_progress({"reading", block.first_line - *first_line_, share});
  return true;
}

TableColumn RequestFile::id_column() const {
  const std::string& id = options_.table.id;
  return {id.empty() || column_number(id) ? "id" : id, table_ ? table_->id_type() : DType::String};
}

std::vector<std::string> RequestFile::notes() const {
  return table_ ? table_->notes() : text_->notes();
}

void RequestFile::for_each(FunctionRef<void(RequestRow&)> visit) {
  for (Block block; read(block);) {
    for_each(block, [&](RequestRow& row) {
      visit(row);
      return true;
    });
  }
}

void RequestFile::for_each(const Block& block, FunctionRef<bool(RequestRow&)> visit,
                           Frame* frame) const {
  const auto offer = [&](int64_t line, const auto& fill) {
    RequestRow row;
    row.line = line;
    try {
      fill(row);
    } catch (const Error& error) {
      row.problem = error.what();
    }
    return visit(row);
  };
  if (table_ != nullptr) {
    const std::unique_ptr<RecordParser> parser = table_->make_parser();
    parser->start(block);
    for (Record record; parser->next(record);) {
      if (record.is_empty_row) continue;
      if (!offer(record.line, [&](RequestRow& row) { read_record(record, block, frame, row); }))
        return;
    }
    return;
  }
  int64_t line = block.first_line;
  for (std::string_view rest = block.bytes;;) {
    const size_t gap = std::min(rest.find_first_not_of(kJsonGaps), rest.size());
    line += count_line_ends(rest.substr(0, gap));
    rest.remove_prefix(gap);
    const bool closes = rest.starts_with(']') && rest.find_first_not_of(kJsonGaps, 1) == rest.npos;
    if (is_one_array_ && block.is_last ? closes : rest.empty()) return;
    const size_t length = rest.starts_with('{') ? json_record_length(rest) : rest.npos;
    if (length == rest.npos)
      fail(ErrorCode::InvalidArgument,
           "line {}: expected a whole JSON object; the file may be cut short", line);
    if (!offer(line, [&](RequestRow& row) { read_json_row(rest.substr(0, length), row); })) return;
    line += count_line_ends(rest.substr(0, length));
    rest.remove_prefix(length);
  }
}

// False for a row that is not plain, or that is wrong in a way that another reader names.
bool RequestFile::read_into_frame(const Record& record, const Block& block, Frame& frame) const {
  if (!event_type_.objects.empty()) return false;
  frame.reset(event_type_.value_count, event_type_.tensor_count);
  for (size_t i = 0; i < columns_.size(); ++i) {
    const InputField& field = event_type_.fields[i];
    if (field.is_array() || is_nested(field.type)) return false;
    std::optional<Value> value = Value();
    if (!columns_[i].empty() && columns_[i][0] < std::ssize(record.cells))
      value = value_from_text(trim(record.cells[columns_[i][0]]), field.type, block.style);
    if (!value || (value->is_present() ? !field.admits(*value)
                                       : event_type_.needs(field, EventType::Purpose::Event)))
      return false;
    frame.values[field.slot] = *value;
  }
  return true;
}

void RequestFile::read_record(const Record& record, const Block& block, Frame* frame,
                              RequestRow& row) const {
  const auto cell_in = [&](std::optional<int32_t> column) {
    return column && *column < std::ssize(record.cells) ? record.cells[*column]
                                                        : std::string_view();
  };
  const std::string_view id = cell_in(table_->columns().id);
  row.id = block.batch ? id : without_formula_guard(id);
  // The id that such a row would get from its place could be another row's own.
  if (id.empty() && table_->id_type() != DType::String)
    fail(ErrorCode::InvalidArgument, "its id is missing");
  if (!record.problem.empty()) throw Error(ErrorCode::InvalidArgument, record.problem);
  if (outcome_column_) row.outcome = trim(cell_in(outcome_column_));
  const bool is_plain_id =
      id.empty() ? !options_.ids_are_kept
                 : id.size() <= RequestBody::kLongestId && valid_utf8_length(id) == id.size();
  if (frame != nullptr && is_plain_id && read_into_frame(record, block, *frame))
    return settle_row(options_, cell_in(time_column_), cell_in(arrived_column_), row);
  const auto value_in = [&](int32_t column, Type type) {
    const std::string_view cell = trim(cell_in(column));
    const std::optional<Value> value = value_from_text(cell, type, block.style);
    if (!value) {
      if (const std::string advice = advice_on_number(cell, block, options_.table);
          type == Type::Number && !advice.empty())
        fail(ErrorCode::InvalidArgument, "column {}: {}", table_->header().describe(column),
             advice);
      fail(ErrorCode::InvalidArgument, "column {} must be {}, not {}",
           table_->header().describe(column), describe_type(type), in_quotes(cell));
    }
    // A time stays as it was written, as it does in a request.
    return value->is_present() && type == Type::Timestamp ? Value::of_string(cell) : *value;
  };
  RowBuilder builder(options_, row);
  std::vector<double> numbers;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const InputField& field = event_type_.fields[i];
    if (columns_[i].empty()) continue;
    if (is_nested(field.type)) {
      builder.add_json_cell(field.name, cell_in(columns_[i][0]));
      continue;
    }
    if (!field.is_array()) {
      builder.add(field.name, value_in(columns_[i][0], field.type));
      continue;
    }
    numbers.clear();
    for (const int32_t column : columns_[i]) {
      const Value value = value_in(column, Type::Number);
      numbers.push_back(value.is_present() ? value.number() : NAN);
    }
    builder.add(field.name, numbers);
  }
  builder.finish(cell_in(time_column_), cell_in(arrived_column_));
}

void RequestFile::read_json_row(std::string_view text, RequestRow& row) const {
  thread_local JsonDocument document;
  const JsonValue& object = document.parse(text);
  JsonRow members(object, event_type_);
  const JsonValue* id = members.find(options_.table.id.empty() ? "id" : options_.table.id);
  if (id != nullptr && !id->is(JsonValue::Kind::Null))
    row.id = is_request(object) ? RequestBody::read_id(*id) : GivenValue::of(*id).text;
  row.outcome = members.text_of(options_.outcome);
  RowBuilder builder(options_, row);
  if (is_request(object)) {
    for (const JsonValue& member : *object.find("inputs")) builder.add(member.key(), member);
    builder.finish(members.text_of(options_.time), members.text_of(options_.arrived));
    // A request may say more than a row does, such as its deadline.
    for (const JsonValue& member : object) {
      const bool is_read = member.key() == "inputs" || member.key() == "id" || &member == id;
      if (!is_read && options_.time.empty() && options_.arrived.empty() && options_.outcome.empty())
        row.body.read_setting(member);
    }
    return;
  }
  std::vector<std::pair<const JsonValue*, const InputField*>> given;
  for (const InputField& field : event_type_.fields) {
    if (const JsonValue* member = members.find(field.name)) given.emplace_back(member, &field);
  }
  std::ranges::sort(given);  // Into the order of the row.
  for (const JsonValue& member : object) {
    const auto is_twin = [&](const auto& each) {
      return each.first != &member && each.first->key() == member.key();
    };
    if (std::ranges::any_of(given, is_twin))
      fail(ErrorCode::InvalidArgument, "the input {} is given twice", in_quotes(member.key()));
  }
  for (const auto& [member, field] : given) {
    // A table's column of identifiers is often written as numbers, and by pandas with a point.
    if (field->type == Type::String && std::isfinite(member->to_number<double>().value_or(NAN)))
      builder.add(field->name, Value::of_string(plain_form(member->text())));
    else if (is_nested(field->type) && member->is(JsonValue::Kind::String))
      builder.add_json_cell(field->name, member->text());
    else
      builder.add(field->name, *member);
  }
  builder.finish(members.text_of(options_.time), members.text_of(options_.arrived));
}

}  // namespace tael::decision
