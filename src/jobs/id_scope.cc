#include "jobs/id_scope.h"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "base/error.h"
#include "base/hex.h"
#include "base/status.h"
#include "decision/crypto/digest.h"

namespace tael {
namespace {

constexpr size_t kRowsInSample = 32;
constexpr size_t kFilesOfOneName = 100;

}  // namespace

IdScope::IdScope(const std::string& path, const decision::Decision& decision,
                 const decision::RequestFileOptions& options, const std::string& tenant,
                 decision::Stores& stores)
    : stores_(stores) {
  // What comes through a pipe is new each time, as a request with no id is.
  if (path == "-" || std::filesystem::is_other(path)) {
    text_ = decision::RequestBody::random_id();
    return;
  }
  // A folder of Parquet files has one name, whether or not a slash ends it.
  text_ = std::filesystem::path(path.substr(0, path.find_last_not_of('/') + 1)).filename();
  setting_ = "files " + to_hex(decision::sha256_of_parts({decision.name, tenant, text_}).view(16));
  std::istringstream lines(stores_.log()->setting(setting_).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    KnownFile& file = known_.emplace_back();
    words >> file.number >> file.answered.rows >> file.answered.sum;
    for (uint64_t mark = 0; words >> mark;) file.marks.insert(mark);
  }
  // Whatever is wrong with the file is reported when it is decided.
  attempt([&] {
    decision::RequestFile file(path, decision.features.requests(), options);
    sample_rows(file);
  });
  if (sample_.empty()) return;
  choose_file(path);
  if (known_.back().number > 0) text_ += fmt::format("/{}", known_.back().number);
  save(false);
}

void IdScope::sample_rows(decision::RequestFile& file) {
  std::multimap<uint64_t, KnownFile*> sought;
  for (KnownFile& known : known_) {
    for (const uint64_t mark : known.marks) sought.emplace(mark, &known);
  }
  bool has_ids = false;
  for (Block block; !(has_ids && sample_.empty()) && file.read(block);) {
    file.for_each(block, [&](const decision::RequestRow& row) {
      has_ids |= row.has_own_id;
      if (row.has_own_id || !row.problem.empty()) return true;
      const decision::Digest digest =
          decision::sha256_of_parts({row.id, row.body.digest(stores_.vault())});
      const auto mark = static_cast<uint64_t>(decision::unpack(digest.view(8)));
      for (auto [each, end] = sought.equal_range(mark); each != end; ++each) ++each->second->found;
      whole_ = {whole_.rows + 1, whole_.sum + mark};
      for (KnownFile& known : known_) {
        if (known.answered.rows == whole_.rows) known.start = whole_;
      }
      sample_[mark] = {row.line};
      if (sample_.size() > kRowsInSample) sample_.erase(std::prev(sample_.end()));
      return true;
    });
  }
}

// It moves this file to the end. One that had too few rows answered to be recognised was cut short,
// so the very next file is taken for it.
void IdScope::choose_file(const std::string& path) {
  const auto same = std::find_if(known_.rbegin(), known_.rend(), [&](const KnownFile& file) {
    if (file.marks.empty()) return &file == &known_.back();
    return file.found == file.marks.size() && file.start == file.answered;
  });
  if (same != known_.rend()) {
    is_known_file_ = !same->marks.empty();
    std::rotate(std::prev(same.base()), same.base(), known_.end());
    return;
  }
  const auto is_alike = [](const KnownFile& file) { return 2 * file.found > file.marks.size(); };
  if (std::ranges::any_of(known_, is_alike)) {
    fail(ErrorCode::InvalidArgument,
         "{}: its rows have no ids, and it has most but not all of those that were decided from a "
         "file of this name, so they could be retries or new requests. Give the rows a column of "
         "ids, or put those that are new in a file of another name",
         path);
  }
  const auto last = std::ranges::max_element(known_, {}, &KnownFile::number);
  known_.push_back({last == known_.end() ? 0 : last->number + 1});
  if (known_.size() > kFilesOfOneName) known_.erase(known_.begin());
}

void IdScope::note_answered(int64_t line) {
  for (auto& [mark, row] : sample_) row.is_answered |= row.line == line;
}

void IdScope::finish(bool all_were_answered) {
  if (sample_.empty()) return;
  if (all_were_answered) known_.back().answered = whole_;
  save(true);
}

void IdScope::save(bool only_answered) {
  known_.back().marks.clear();
  for (const auto& [mark, row] : sample_) {
    if (row.is_answered || !only_answered) known_.back().marks.insert(mark);
  }
  std::string text;
  for (const KnownFile& file : known_) {
    text += fmt::format("{} {} {}", file.number, file.answered.rows, file.answered.sum);
    for (const uint64_t mark : file.marks) text += fmt::format(" {}", mark);
    text += '\n';
  }
  stores_.log()->keep_setting(setting_, text, false);
}

}  // namespace tael
