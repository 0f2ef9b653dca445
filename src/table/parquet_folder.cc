#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/hex.h"
#include "base/module.h"
#include "table/column_builder.h"
#include "table/formats.h"
#include "table/modules.h"

namespace tael {
namespace {

namespace fs = std::filesystem;

struct FolderPart {
  std::string name;  // Its path within the folder.
  uintmax_t size = 0;
  // The levels above it that are named KEY=VALUE. A null has no value.
  std::vector<std::pair<std::string, std::optional<std::string>>> partition;
};

// Hive and Spark write some characters of a key or a value as %2F.
std::string unescape_level(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::optional<std::string> byte =
        text[at] == '%' && at + 2 < text.size() ? from_hex(text.substr(at + 1, 2)) : std::nullopt;
    plain += byte ? (*byte)[0] : text[at];
    if (byte) at += 2;
  }
  return plain;
}

// Reading every file would count rows twice, or leave some out, and nothing would show it.
void refuse_unreliable(const fs::path& entry) {
  const std::string name = entry.filename();
  if (name == "_delta_log" || name == ".hoodie" || name.ends_with(".metadata.json")) {
    fail(
        ErrorCode::InvalidArgument,
        "this is a Delta, Hudi or Iceberg table, whose files include rows that have been replaced; "
        "export it as plain Parquet");
  }
  if (name == "_temporary" && !fs::exists(entry.parent_path() / "_SUCCESS")) {
    fail(ErrorCode::InvalidArgument,
         "the folder has _temporary and no _SUCCESS, so the job that writes it has not finished");
  }
}

void list_parts(const fs::path& folder, const FolderPart& above, std::vector<FolderPart>& parts) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    refuse_unreliable(entry.path());
    const std::string name = entry.path().filename();
    const size_t equals = entry.is_directory() ? name.find('=') : name.npos;
    // Markers such as _SUCCESS, checksums and summaries.
    if (name[0] == '.' || (name[0] == '_' && equals == name.npos) || name.ends_with("_$folder$"))
      continue;
    FolderPart part = above;
    part.name = fs::path(above.name) / name;
    if (equals != name.npos) {
      std::optional<std::string> value = unescape_level(name.substr(equals + 1));
      if (value == "__HIVE_DEFAULT_PARTITION__") value.reset();
      part.partition.emplace_back(unescape_level(name.substr(0, equals)), std::move(value));
    }
    if (entry.is_directory()) {
      list_parts(entry.path(), part, parts);
    } else {
      part.size = entry.file_size();
      parts.push_back(std::move(part));
    }
  }
}

std::vector<FolderPart> parts_of(const fs::path& folder) {
  std::vector<FolderPart> parts;
  try {
    list_parts(folder, {}, parts);
  } catch (const fs::filesystem_error& error) {
    fail(ErrorCode::Io, "cannot list {}: {}", error.path1().string(), error.code().message());
  }
  if (parts.empty()) fail(ErrorCode::InvalidArgument, "this is a folder with no Parquet files");
  // So that part.2 comes before part.10.
  std::ranges::sort(parts, [](const FolderPart& a, const FolderPart& b) {
    return strverscmp(a.name.c_str(), b.name.c_str()) < 0;
  });
  return parts;
}

// The first file says which columns there are. The others are matched to it by name.
class FolderSource : public BatchSource {
 public:
  explicit FolderSource(const std::string& folder) : folder_(folder), parts_(parts_of(folder)) {
    for (const FolderPart& part : parts_) all_bytes_ += part.size;

    const std::unique_ptr<BatchSource> first = open(parts_[0]);
    columns_.assign(first->columns().begin(), first->columns().end());
    for (const auto& [key, value] : parts_[0].partition) {
      if (!find(columns_, key)) columns_.push_back(ColumnBuilder({key}).finish().type);
    }
  }

  std::span<const ArrowType> columns() const override { return columns_; }
  void start(const BatchRequest& request) override { request_ = request; }

  bool read(ArrowBatch& batch) override {
    for (; next_part_ < parts_.size(); ++next_part_) {
      const FolderPart& part = parts_[next_part_];
      if (!file_) begin(part);
      ArrowBatch stored;
      if (at_place(part.name, [&] { return file_->read(stored); })) {
        batch = with_partition(stored);
        return true;
      }
      file_.reset();
      bytes_done_ += part.size;
    }
    return false;
  }

  double share_read() const override {
    const double share = file_ ? std::max(file_->share_read(), 0.0) : 0;
    const double in_file = file_ ? share * static_cast<double>(parts_[next_part_].size) : 0;
    return (static_cast<double>(bytes_done_) + in_file) / static_cast<double>(all_bytes_);
  }

 private:
  static std::optional<int32_t> find(std::span<const ArrowType> columns, std::string_view name) {
    const auto found =
        std::ranges::find_if(columns, [&](const ArrowType& type) { return type->name == name; });
    if (found == columns.end()) return std::nullopt;
    return static_cast<int32_t>(found - columns.begin());
  }

  std::unique_ptr<BatchSource> open(const FolderPart& part) const {
    return at_place(part.name,
                    [&] { return load_module<ArrowModule>().open_file(folder_ / part.name); });
  }

  void begin(const FolderPart& part) {
    file_ = open(part);
    BatchRequest stored{{}, request_.rows, request_.threads};
    levels_.clear();
    for (const BatchRequest::Column& wanted : request_.columns) {
      const std::string_view name = columns_[wanted.index]->name;
      const auto level =
          std::ranges::find(part.partition, name, [](auto& each) { return each.first; });
      if (const std::optional<int32_t> index = find(file_->columns(), name)) {
        stored.columns.push_back({*index, wanted.prefers_dictionary});
        levels_.push_back(nullptr);
      } else if (level != part.partition.end()) {
        levels_.push_back(&*level);
      } else {
        fail(ErrorCode::InvalidArgument, "{} has no column {}, as {} has", part.name,
             in_quotes(name), parts_[0].name);
      }
    }
    at_place(part.name, [&] { file_->start(stored); });
  }

  ArrowBatch with_partition(const ArrowBatch& stored) const {
    ArrowBatch batch{stored.first, stored.rows};
    auto next_stored = stored.columns.begin();
    for (const auto* level : levels_) {
      if (level == nullptr) {
        batch.columns.push_back(*next_stored++);
        continue;
      }
      ColumnBuilder column({level->first});
      const std::string_view value = level->second ? *level->second : std::string_view();
      for (int64_t row = 0; row < stored.first + stored.rows; ++row) column.append_text(value);
      batch.columns.push_back(column.finish());
    }
    return batch;
  }

  fs::path folder_;
  std::vector<FolderPart> parts_;
  std::vector<ArrowType> columns_;
  BatchRequest request_;

  size_t next_part_ = 0;
  std::unique_ptr<BatchSource> file_;
  // For each column that is wanted: the level that gives it, or null if the file does.
  std::vector<const std::pair<std::string, std::optional<std::string>>*> levels_;
  uintmax_t all_bytes_ = 0;
  uintmax_t bytes_done_ = 0;
};

}  // namespace

std::unique_ptr<BatchSource> open_parquet_folder(const std::string& path) {
  return std::make_unique<FolderSource>(path);
}

std::vector<std::string> list_parquet_folder(const std::string& path) {
  std::vector<std::string> paths;
  for (const FolderPart& part : parts_of(path)) paths.push_back(fs::path(path) / part.name);
  return paths;
}

}  // namespace tael
