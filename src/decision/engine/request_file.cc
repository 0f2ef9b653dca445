#include "decision/engine/request_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/hex.h"
#include "decision/crypto/digest.h"
#include "table/csv_layout.h"
#include "table/formats.h"
#include "table/json_record.h"

namespace tael::decision {
namespace {

constexpr std::string_view kJsonGaps = " \t\r\n,";

std::optional<int32_t> find_column(const Header& header, std::string_view name) {
  auto found = std::ranges::find(header.names, name);
  if (found == header.names.end())
    found = std::ranges::find(header.names, name_key(name), name_key);
  if (found == header.names.end()) return std::nullopt;
  return static_cast<int32_t>(found - header.names.begin());
}

void copy_json(const JsonValue& value, JsonWriter& json) {
  if (value.is(JsonValue::Kind::Array)) {
    json.begin_array();
    for (const JsonValue& element : value) copy_json(element, json);
    json.end_array();
  } else if (value.is(JsonValue::Kind::String)) {
    json.value(value.text());
  } else {
    json.raw(value.is(JsonValue::Kind::Object) ? "{}"
             : value.is(JsonValue::Kind::Null) ? "null"
                                               : value.text());
  }
}

}  // namespace

RequestFile::RequestFile(const std::string& path, const EventType& event_type,
                         RequestFileOptions options)
    : event_type_(event_type), options_(std::move(options)) {
  std::vector<const InputField*> fields;
  for (const InputField& field : event_type.fields) fields.push_back(&field);
  const RowSchema whole = schema_of(fields);
  text_ = open_text(std::make_unique<ByteStream>(path), whole, options_.table);
  const std::string_view head = text_->head();
  const size_t start = head.find_first_not_of(" \t\r\n");
  if (options_.table.delimiter || (head[start] != '{' && !is_json(head))) {
    open_csv(whole);
    return;
  }
  is_one_array_ = head[start] == '[';
  if (is_one_array_) text_->skip(start + 1);
}

RequestFile::~RequestFile() = default;

void RequestFile::open_csv(const RowSchema& whole) {
  TableOptions& options = options_.table;
  const Header header = find_csv_layout(text_->head(), text_->head_is_all(), whole, options).header;
  const bool goes_by_name = !header.names.empty() && !options.by_position;
  if (options.id.empty() && goes_by_name && find_column(header, "id")) options.id = "id";
  std::vector<const InputField*> fields;
  for (const InputField& field : event_type_.fields) {
    const bool is_there = !goes_by_name || find_column(header, column_names(field)[0]);
    if (is_there || event_type_.needs(field, options_.purpose)) fields.push_back(&field);
  }
  if (fields.empty())
    fields.push_back(event_type_.fields.data());  // For the message that it is absent.
  table_ = open_csv_table(std::move(text_), schema_.emplace(schema_of(fields)), options);

  columns_.resize(event_type_.fields.size());
  for (size_t i = 0; i < schema_->fields().size(); ++i)
    columns_[fields[schema_->fields()[i].input] - event_type_.fields.data()].push_back(
        table_->columns().sources[i]);
  if (options_.time.empty()) return;
  time_column_ = find_column(table_->header(), options_.time);
  if (!time_column_)
    fail(ErrorCode::InvalidArgument, "there is no column of times, {}", in_quotes(options_.time));
}

bool RequestFile::read(Block& block) {
  if (table_ != nullptr) return table_->read(block);
  const auto whole_length = [](std::string_view text) {
    const size_t whole = for_each_json_record(text, [](std::string_view) {});
    // What is no record is passed on, to be refused with its line.
    const size_t next = text.find_first_not_of(kJsonGaps, whole);
    return whole > 0 || next == text.npos || text[next] == '{' ? whole : text.size();
  };
  return text_->read(block, whole_length, "a bracket may never close");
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

void RequestFile::for_each(const Block& block, FunctionRef<bool(RequestRow&)> visit) const {
  const auto offer = [&](int64_t line, const auto& fill) {
    RequestRow row{.line = line};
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
      if (!offer(record.line, [&](RequestRow& row) { read_csv_row(record, block.decimal, row); }))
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

void RequestFile::read_csv_row(const Record& record, DecimalMark mark, RequestRow& row) const {
  const auto cell_in = [&](std::optional<int32_t> column) {
    return column && *column < std::ssize(record.cells) ? record.cells[*column]
                                                        : std::string_view();
  };
  row.id = cell_in(table_->columns().id);
  row.label = cell_in(table_->columns().label);
  if (!record.problem.empty()) throw Error(ErrorCode::InvalidArgument, record.problem);
  std::string inputs;
  JsonWriter json(inputs);
  json.begin_object();
  for (size_t i = 0; i < columns_.size(); ++i) {
    const InputField& field = event_type_.fields[i];
    if (columns_[i].empty()) continue;
    json.key(field.name);
    if (field.is_array()) json.begin_array();
    for (const int32_t column : columns_[i]) {
      const std::optional<Value> value = value_from_text(cell_in(column), field.type, mark);
      if (!value) {
        fail(ErrorCode::InvalidArgument, "column {} must be {}, not {}",
             table_->header().describe(column), describe_type(field.type),
             in_quotes(cell_in(column)));
      }
      // A time stays as it was written, as it does in a request.
      const bool is_time = value->is_present() && field.type == Type::Timestamp;
      write_value(is_time ? Value::of_string(trim(cell_in(column))) : *value, json);
    }
    if (field.is_array()) json.end_array();
  }
  json.end_object();
  finish_row(inputs, cell_in(time_column_), row);
}

void RequestFile::read_json_row(std::string_view text, RequestRow& row) const {
  thread_local JsonDocument document;
  const JsonValue& object = document.parse(text);
  const auto text_of = [&](const std::string& key) {
    const JsonValue* member = key.empty() ? nullptr : object.find(key);
    const bool is_scalar =
        member && !member->is(JsonValue::Kind::Array) && !member->is(JsonValue::Kind::Object);
    return is_scalar ? member->text() : std::string_view();
  };
  row.id = text_of(options_.table.id.empty() ? "id" : options_.table.id);
  row.label = text_of(options_.table.label);
  const JsonValue* given = object.find("inputs");
  const bool is_request = given != nullptr && given->is(JsonValue::Kind::Object);
  if (is_request && options_.time.empty() && object.find("id") != nullptr) {
    row.body = text;
    return;
  }
  std::string inputs;
  JsonWriter json(inputs);
  json.begin_object();
  for (const JsonValue& member : is_request ? *given : object) {
    const InputField* field = event_type_.find(member.key());
    if (field == nullptr && !is_request) continue;
    json.key(member.key());
    const bool is_number = member.is(JsonValue::Kind::Number);
    if (!is_request && is_number && field->type == Type::Timestamp && !parse_time(member.text())) {
      fail(ErrorCode::InvalidArgument, "{} must be {}, not {}", in_quotes(member.key()),
           describe_type(Type::Timestamp), member.text());
    }
    // A table's column of identifiers is often written as numbers.
    if (!is_request && field->type == Type::String && is_number)
      json.value(member.text());
    else
      copy_json(member, json);
  }
  json.end_object();
  finish_row(inputs, text_of(options_.time), row);
  // The rest of a request, such as its deadline, goes with it.
  if (is_request && options_.time.empty())
    row.body = fmt::format(R"({{"id":"{}",{})", row.id, text.substr(1));
}

void RequestFile::finish_row(std::string_view inputs, std::string_view time,
                             RequestRow& row) const {
  if (!options_.time.empty()) {
    row.time = parse_time(trim(time));
    if (!row.time) {
      fail(ErrorCode::InvalidArgument, "{} must be {}, not {}", in_quotes(options_.time),
           describe_type(Type::Timestamp), in_quotes(time));
    }
  }
  if (row.id.empty()) {
    row.id = std::to_string(row.line);
    if (options_.ids_are_kept) row.id += "-" + to_hex(sha256_of_parts({inputs, time}).view(8));
  }
  JsonWriter(row.body).begin_object().member("id", row.id).key("inputs").raw(inputs).end_object();
}

}  // namespace tael::decision
