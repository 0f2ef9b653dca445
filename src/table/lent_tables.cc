#include "table/lent_tables.h"

#include <map>
#include <mutex>

#include "table/table.h"

namespace tael {
namespace {

struct Loan {
  std::string name;
  LentTable::Open open;
  std::shared_ptr<BatchSink> sink;
};

class Loans {
 public:
  static Loans& all() {
    static Loans loans;
    return loans;
  }

  // Nothing can lie below /dev/null, so the path is no file's, and none can be made there.
  std::string add(Loan loan) {
    const std::lock_guard lock(mutex_);
    std::string path = fmt::format("/dev/null/{}/{}", ++count_, loan.name);
    by_path_[path] = std::make_shared<const Loan>(std::move(loan));
    return path;
  }

  std::shared_ptr<const Loan> find(const std::string& path) {
    const std::lock_guard lock(mutex_);
    const auto found = by_path_.find(path);
    return found == by_path_.end() ? nullptr : found->second;
  }

  // The loan ends outside the lock, since its owner's code may wait for a lock of its own.
  std::shared_ptr<const Loan> remove(const std::string& path) {
    const std::lock_guard lock(mutex_);
    return std::move(by_path_.extract(path).mapped());
  }

 private:
  std::mutex mutex_;
  int64_t count_ = 0;
  std::map<std::string, std::shared_ptr<const Loan>> by_path_;
};

}  // namespace

LentTable::LentTable(const std::string& name, Open open)
    : path_(Loans::all().add({name, std::move(open)})) {}

LentTable::LentTable(const std::string& name, std::shared_ptr<BatchSink> sink)
    : path_(Loans::all().add({name, {}, std::move(sink)})) {}

LentTable::~LentTable() { Loans::all().remove(path_); }

std::unique_ptr<BatchSource> open_lent_table(const std::string& path) {
  const std::shared_ptr<const Loan> loan = Loans::all().find(path);
  return loan && loan->open ? loan->open() : nullptr;
}

std::shared_ptr<BatchSink> find_lent_sink(const std::string& path) {
  const std::shared_ptr<const Loan> loan = Loans::all().find(path);
  return loan ? loan->sink : nullptr;
}

std::string table_name(const std::string& path) {
  if (const std::shared_ptr<const Loan> loan = Loans::all().find(path)) return loan->name;
  return path == "-" ? "standard input" : path;
}

}  // namespace tael
