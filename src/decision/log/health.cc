#include "decision/log/health.h"

#include <algorithm>
#include <filesystem>

#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"

namespace tael::decision {

void Health::warn(const std::string& message) const {
  if (warn_) warn_(message);
}

void Health::stop(const std::string& reason) {
  std::unique_lock lock(mutex_);
  if (has_stopped_) return;
  reason_ = reason;
  has_stopped_ = true;
  lock.unlock();
  warn("no more decisions are made with this state folder until a restart: " + reason);
}

void Health::require_running() const {
  if (!has_stopped_) return;
  const std::lock_guard lock(mutex_);
  fail(ErrorCode::Unavailable, "the state folder is out of service: {}", reason_);
}

void Health::watch(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) fail_from_errno("find", path);
  const std::lock_guard lock(mutex_);
  watched_.try_emplace(std::filesystem::absolute(path), file.st_dev, file.st_ino);
}

void Health::check_files() {
  std::unique_lock lock(mutex_);
  const auto gone = std::ranges::find_if(watched_, [](const auto& watched) {
    struct stat file{};
    return stat(watched.first.c_str(), &file) != 0 ||
           std::pair(file.st_dev, file.st_ino) != watched.second;
  });
  if (gone == watched_.end()) return;
  lock.unlock();
  stop(gone->first + " has been removed or replaced");
}

}  // namespace tael::decision
