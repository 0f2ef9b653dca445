#include "stats/sorted_spool.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string>

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"

namespace tael {
namespace {

constexpr int64_t kValuesInRead = 2048;

std::string temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

}  // namespace

SortedSpool::~SortedSpool() {
  if (descriptor_ >= 0) close(descriptor_);
}

void SortedSpool::add(double value) {
  if (newest_.size() == run_length_) spill();
  newest_.push_back(value);
  ++size_;
}

void SortedSpool::spill() {
  if (descriptor_ < 0) {
    std::string path = temporary_folder() + "/tael-XXXXXX";
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor_ < 0) fail_from_errno("make a temporary file in", temporary_folder());
    unlink(path.c_str());
  }
  std::ranges::sort(newest_);
  for (auto bytes = std::as_bytes(std::span(newest_)); !bytes.empty();) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0) fail_from_errno("write a temporary file in", temporary_folder());
    bytes = bytes.subspan(written);
  }
  const auto length = std::ssize(newest_);
  runs_.push_back({.first_on_disk = size_ - length, .left_on_disk = length});
  newest_.clear();
}

void SortedSpool::sort() {
  std::ranges::sort(newest_);
  runs_.push_back({.values = std::move(newest_)});
  for (size_t run = 0; run < runs_.size(); ++run) offer(run);
}

void SortedSpool::pop() {
  const size_t run = heads_.top().second;
  heads_.pop();
  offer(run);
}

void SortedSpool::offer(size_t index) {
  Run& run = runs_[index];
  if (run.next == run.values.size()) {
    if (run.left_on_disk == 0) return;
    const int64_t count = std::min(run.left_on_disk, kValuesInRead);
    run.values.resize(count);
    const ssize_t bytes = count * sizeof(double);
    if (pread(descriptor_, run.values.data(), bytes, run.first_on_disk * sizeof(double)) != bytes)
      fail_from_errno("read a temporary file in", temporary_folder());
    run.next = 0;
    run.first_on_disk += count;
    run.left_on_disk -= count;
  }
  heads_.emplace(run.values[run.next++], index);
}

}  // namespace tael
