#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "decision/engine/request.h"
#include "decision/features/event_type.h"
#include "table/column_builder.h"
#include "table/table.h"
#include "table/text_blocks.h"

namespace tael::decision {

struct RequestFileOptions {
  TableOptions table;  // With no `id`, a column called id is taken.
  std::string time;    // The column of times, for an event type that has no field for them.
  // The inputs that a table need have no column for. Any other that it lacks is more likely
  // misspelt than missing in every row, and so is refused.
  std::vector<std::string> absent;
  // A row with no id goes by its line. Where ids are kept, the same line of another file must not
  // pass for it, so its id gets a digest of its contents too.
  bool ids_are_kept = false;
  // It joins that digest. Two files of requests may well begin alike, and only one that is read
  // again under its name is a retry.
  std::string id_scope;
  std::string arrived;  // The column that says when each row became known, if the file has one.
  std::string outcome;  // The column that says how each request was decided.
};

struct RequestRow {
  int64_t line = 0;
  std::string id;
  RequestBody body;
  std::optional<int64_t> time;
  std::optional<int64_t> arrived;
  std::string outcome;
  bool has_own_id = true;
  std::string problem;  // Why it has no body.
};

// Reads, in constant memory, a request, several in a row or in an array, or a table of inputs in
// any format with named columns, whose other columns are passed over. Errors name the line but not
// the file.
class RequestFile {
 public:
  // "-" is standard input.
  RequestFile(const std::string& path, const EventType& event_type, RequestFileOptions options);
  ~RequestFile();

  // False at the end. One thread at a time.
  bool read(Block& block);
  // Any number of threads, each with its own block. It stops when `visit` returns false.
  //
  // With a frame, a plain row of a table goes straight into that, as EventType::read puts an event
  // there but for its time, and its body has no inputs. That is several times as quick.
  void for_each(const Block& block, FunctionRef<bool(RequestRow&)> visit,
                Frame* frame = nullptr) const;
  // Both of those, for the whole file.
  void for_each(FunctionRef<void(RequestRow&)> visit);

  // What has been inferred so far that the user should know.
  std::vector<std::string> notes() const;
  // What RequestRow::line counts.
  std::string_view unit() const { return table_ ? table_->unit() : "line"; }
  // What a table of results calls the ids, and their type: see Table::id_type.
  TableColumn id_column() const;

 private:
  class RowBuilder;

  void open_columns(const Header& header,
                    FunctionRef<std::unique_ptr<Table>(const RowSchema&)> open);
  void check_json_keys(std::string_view head);
  void note_whole_objects(std::span<const std::string> columns);
  bool may_be_absent(const InputField& field) const;
  void refuse_lacking(std::span<const std::string> columns, std::string_view what) const;
  int32_t need_column(const std::string& name, std::string_view of_what);
  void read_record(const Record& record, const Block& block, Frame* frame, RequestRow& row) const;
  bool read_into_frame(const Record& record, const Block& block, Frame& frame) const;
  void read_json_row(std::string_view text, RequestRow& row) const;

  EventType event_type_;  // Its fields are joined by the objects that a table holds whole.
  RequestFileOptions options_;
  std::unique_ptr<TextBlocks> text_;  // For JSON.
  bool is_one_array_ = false;
  std::optional<int64_t> first_line_;

  std::optional<RowSchema> schema_;  // These are for any other table.
  std::unique_ptr<Table> table_;
  // By field: one column, none, or one for each of an array's numbers.
  std::vector<std::vector<int32_t>> columns_;
  std::optional<int32_t> time_column_;
  std::optional<int32_t> arrived_column_;
  std::optional<int32_t> outcome_column_;
};

}  // namespace tael::decision
