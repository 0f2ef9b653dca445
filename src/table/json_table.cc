#include <algorithm>

#include "table/formats.h"
#include "table/json_record.h"

namespace tael {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";
constexpr std::string_view kBetweenRecords = " \t\r\n,";
constexpr int32_t kNoColumn = -1;

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

bool starts_record(std::string_view text) { return text.starts_with('{') || text.starts_with('['); }

// The columns that the first records show, and how later records are held to them.
struct JsonShape {
  bool has_objects = true;
  bool is_one_array = false;  // The records are within [ and ].
  bool is_fixed = false;      // Every record must have the same paths.
  std::vector<std::string> paths;
  std::vector<bool> is_used;  // By the model, or as the id.
  TextMap<int32_t> by_path;
  TextMap<int32_t> by_key;

  const RowSchema* schema = nullptr;

  // Paths with one key are one column, unless the model has a field for each.
  std::string key_of(std::string_view path) const {
    const std::optional<int32_t> field = schema->find(path);
    return field ? fmt::format(" {}", *field) : name_key(path);
  }

  int32_t column_of(std::string_view path) const {
    if (const auto exact = by_path.find(path); exact != by_path.end()) return exact->second;
    const auto loose = by_key.find(key_of(path));
    return loose == by_key.end() ? kNoColumn : loose->second;
  }

  // A path in another spelling is the same column, unless the record has both spellings.
  void add_paths(std::span<const std::string> record) {
    for (const std::string& path : record) {
      const int32_t column = column_of(path);
      if (column != kNoColumn &&
          (paths[column] == path || std::ranges::count(record, paths[column]) == 0))
        continue;
      by_path.emplace(path, paths.size());
      by_key.emplace(key_of(path), paths.size());
      paths.push_back(path);
    }
  }
};

class JsonParser : public RecordParser {
 public:
  explicit JsonParser(const JsonShape& shape)
      : shape_(shape), cells_(shape.paths.size()), is_given_(shape.paths.size()) {}

  void start(const Block& block) override {
    rest_ = block.bytes;
    line_ = block.first_line;
    awaits_bracket_ = shape_.is_one_array && block.is_last;
  }

  bool next(Record& record) override {
    advance(rest_.size() - skip(rest_, kBetweenRecords).size());
    if (awaits_bracket_ && rest_.starts_with(']')) {
      advance(rest_.size() - skip(rest_.substr(1), kSpaces).size());
      awaits_bracket_ = false;
      if (!rest_.empty()) refuse("text follows the end of the array");
    }
    if (rest_.empty() && awaits_bracket_) refuse("the array never closes; the file is cut short");
    if (rest_.empty()) return false;
    if (!starts_record(rest_)) {
      refuse(fmt::format("expected a JSON object, not {}",
                         in_quotes(rest_.substr(0, rest_.find_first_of("\r\n")))));
    }
    const size_t length = json_record_length(rest_);
    if (length == rest_.npos) refuse("a bracket or a quote in this row never closes");

    record.line = line_;
    record.cells = cells_;
    read_values(rest_.substr(0, length), record);
    advance(length);
    return true;
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    fail(ErrorCode::InvalidArgument, "line {}: {}", line_, why);
  }

  void advance(size_t length) {
    line_ += count_line_ends(rest_.substr(0, length));
    rest_.remove_prefix(length);
  }

  void read_values(std::string_view text, Record& record) {
    std::ranges::fill(cells_, std::string_view());
    is_given_.assign(is_given_.size(), false);
    record.problem.clear();
    record.absent_column.reset();
    if (text.starts_with('{') != shape_.has_objects) refuse("the rows mix objects and arrays");
    try {
      next_column_ = 0;
      flattener_.flatten(text, [&](const JsonCell& value) { take(value, record.problem); });
    } catch (const Error& error) {
      refuse(error.what());
    }
    for (int32_t column = 0; column < std::ssize(cells_) && !record.absent_column; ++column) {
      if (!is_given_[column] && shape_.is_used[column]) record.absent_column = column;
    }
    if (record.absent_column && shape_.is_fixed && record.problem.empty()) {
      record.problem = fmt::format("it lacks {}, which other rows have; write null for missing",
                                   describe(shape_.paths[*record.absent_column]));
    }
  }

  void take(const JsonCell& value, std::string& problem) {
    // Rows nearly always have their keys in one order.
    const bool is_next = next_column_ < cells_.size() && shape_.paths[next_column_] == value.path;
    const int32_t column = is_next ? next_column_ : shape_.column_of(value.path);
    if (column == kNoColumn) {
      if (shape_.is_fixed && !value.is_container)
        problem = fmt::format("it has {}, which the first rows lack", describe(value.path));
      return;
    }
    next_column_ = column + 1;
    cells_[column] = value.text;
    if (!shape_.is_used[column]) return;
    if (value.is_container)
      problem = fmt::format("{} is an object or an array, not one value", describe(value.path));
    if (is_given_[column]) problem = fmt::format("it has {} twice", describe(value.path));
    is_given_[column] = true;
  }

  std::string describe(std::string_view path) const {
    return shape_.has_objects ? "the key " + in_quotes(path) : fmt::format("the index {}", path);
  }

  const JsonShape& shape_;
  JsonFlattener flattener_;
  std::string_view rest_;
  int64_t line_ = 1;
  bool awaits_bracket_ = false;

  std::vector<std::string_view> cells_;
  std::vector<bool> is_given_;
  int32_t next_column_ = 0;
};

class JsonTable : public Table {
 public:
  JsonTable(std::unique_ptr<TextBlocks> text, const RowSchema& schema, const TableOptions& options)
      : Table(schema, options), text_(std::move(text)) {
    const std::string_view start = skip(text_->head(), kSpaces);
    const std::string_view second = skip(start.substr(1), kSpaces);
    shape_.is_one_array = start.starts_with('[') && starts_record(second);
    shape_.has_objects = (shape_.is_one_array ? second : start).starts_with('{');
    if (shape_.is_one_array) text_->skip(text_->head().size() - second.size());
    shape_.schema = &schema;
    find_paths();

    header_.width = std::ssize(shape_.paths);
    if (shape_.has_objects) header_.names = shape_.paths;
    columns_ = map_columns(header_, schema, options);
    shape_.is_fixed =
        columns_.uses_positions || !std::ranges::all_of(schema.fields(), &Field::needs_name);
    shape_.is_used.resize(header_.width);
    for (const int32_t column : columns_.sources) shape_.is_used[column] = true;
    if (columns_.id) shape_.is_used[*columns_.id] = true;
    if (options.decimal == DecimalMark::Comma) {
      fail(ErrorCode::InvalidArgument,
           "the file is JSON, which has no decimal commas; leave out {}", options.flag("decimal"));
    }
  }

  bool read_block(Block& block) override {
    const auto whole_length = [](std::string_view text) {
      const size_t whole = for_each_json_record(text, [](std::string_view) {});
      // What is no record is passed on, for the parser to refuse with its line.
      const std::string_view rest = skip(text.substr(whole), kBetweenRecords);
      return whole > 0 || rest.empty() || starts_record(rest) ? whole : text.size();
    };
    block.style = options_.decimal.value_or(DecimalMark::PointOnly);
    return text_->read(block, whole_length, "a bracket may never close");
  }

  double share_read() const override { return text_->share_read(); }

  std::vector<std::string> notes() const override {
    std::vector<std::string> notes = text_->notes();
    if (!columns_.note.empty()) notes.push_back(columns_.note);
    return notes;
  }

  std::unique_ptr<RecordParser> make_parser() const override {
    return std::make_unique<JsonParser>(shape_);
  }

 private:
  // A record that is not JSON is refused when its turn comes, unless it leaves nothing to go by.
  void find_paths() {
    JsonFlattener flattener;
    std::vector<std::string> paths;
    std::string first_error;
    const std::string_view head = text_->head();
    for_each_json_record(head, [&](std::string_view record) {
      const bool has_seen_enough = !shape_.has_objects || record.data() - head.data() > kBlockBytes;
      if (has_seen_enough && !shape_.paths.empty()) return;
      paths.clear();
      try {
        flattener.flatten(record, [&](const JsonCell& value) {
          if (!value.is_container) paths.emplace_back(value.path);
        });
        shape_.add_paths(paths);
      } catch (const Error& error) {
        if (first_error.empty()) first_error = error.what();
      }
    });
    if (!shape_.paths.empty()) return;
    fail(ErrorCode::InvalidArgument, "the first row: {}",
         first_error.empty() ? "it is empty, or a bracket in it never closes" : first_error);
  }

  std::unique_ptr<TextBlocks> text_;
  JsonShape shape_;
};

}  // namespace

size_t for_each_json_record(std::string_view text, FunctionRef<void(std::string_view)> visit) {
  for (std::string_view rest = text;;) {
    const std::string_view next = skip(rest, kBetweenRecords);
    const size_t length = starts_record(next) ? json_record_length(next) : next.npos;
    if (length == next.npos) return text.size() - rest.size();
    visit(next.substr(0, length));
    rest = next.substr(length);
  }
}

bool is_json(std::string_view head) {
  head = skip(head, kSpaces);
  if (!starts_record(head)) return false;
  const std::string_view next = skip(head.substr(1), kSpaces);
  if (head[0] == '{') return next.starts_with('"') || next.starts_with('}');
  const std::string_view token = next.substr(0, next.find_first_of(",]"));
  return starts_record(next) || next.starts_with('"') || is_number(token) || means_missing(token);
}

std::unique_ptr<Table> open_json_table(std::unique_ptr<TextBlocks> text, const RowSchema& schema,
                                       const TableOptions& options) {
  return std::make_unique<JsonTable>(std::move(text), schema, options);
}

}  // namespace tael
