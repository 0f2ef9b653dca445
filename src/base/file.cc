#include "base/file.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file_mapping.h"
#include "base/files_read.h"

namespace tael {
namespace {

std::atomic<bool> maps_files = true;
thread_local std::vector<std::string>* paths_read = nullptr;

class InputDescriptor {
 public:
  explicit InputDescriptor(const std::string& path)
      : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (number_ < 0) fail_from_errno("open", path);
    if (paths_read != nullptr) paths_read->push_back(path);
  }
  ~InputDescriptor() { close(number_); }
  InputDescriptor(const InputDescriptor&) = delete;
  InputDescriptor& operator=(const InputDescriptor&) = delete;

  int number() const { return number_; }

  // Zero for anything but a regular file.
  size_t size() const {
    struct stat status{};
    return fstat(number_, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  }

 private:
  int number_;
};

Buffer read_to_end(const InputDescriptor& file, const std::string& path) {
  Buffer buffer = Buffer::allocate(file.size() + 4096);
  size_t filled = 0;
  while (true) {
    if (filled == buffer.size()) {
      Buffer larger = Buffer::allocate(2 * filled);
      std::ranges::copy(buffer.bytes(), larger.data());
      buffer = std::move(larger);
    }
    const ssize_t count = read(file.number(), buffer.data() + filled, buffer.size() - filled);
    if (count == 0) return buffer.slice(0, filled);
    if (count > 0)
      filled += count;
    else if (errno != EINTR)
      fail_from_errno("read", path);
  }
}

std::string folder_of(const std::string& path) {
  const auto parent = std::filesystem::path(path).parent_path();
  return parent.empty() ? "." : parent.string();
}

// Makes a rename durable. Some file systems cannot sync a folder, which is no reason to fail.
void sync_folder(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

void fail_from_errno(std::string_view action, std::string_view path) {
  const int number = errno;
  fail(number == ENOENT ? ErrorCode::NotFound : ErrorCode::Io, "cannot {} {}: {}", action, path,
       std::generic_category().message(number));
}

void stop_mapping_files() { maps_files = false; }

Buffer map_file(const std::string& path) {
  const InputDescriptor file(path);
  const size_t size = maps_files ? file.size() : 0;
  void* memory =
      size > 0 ? mmap(nullptr, size, PROT_READ, MAP_SHARED, file.number(), 0) : MAP_FAILED;
  if (memory == MAP_FAILED) return read_to_end(file, path);
  return {std::shared_ptr<void>(memory, [size](void* start) { munmap(start, size); }),
          static_cast<std::byte*>(memory), size};
}

Buffer read_file(const std::string& path) { return read_to_end(InputDescriptor(path), path); }

FilesRead::FilesRead() { paths_read = &paths_; }
FilesRead::~FilesRead() { paths_read = nullptr; }

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_from_errno("write", path_);
    return;
  }
  if (exists) {  // Replace what a symbolic link points at, not the link.
    std::error_code error;
    if (auto target = std::filesystem::canonical(path_, error); !error) path_ = target.string();
  }
  static std::atomic<int> serial = 0;
  temporary_ = fmt::format("{}/.tael-{}-{}.partial", folder_of(path_), getpid(), serial++);
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = open(folder_of(path_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  }
  unnamed_ = descriptor_ >= 0;
  if (!unnamed_)
    descriptor_ = open(temporary_.c_str(), O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_from_errno("write", path_);
  if (exists) fchmod(descriptor_, existing.st_mode & 0777);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0)
      bytes = bytes.subspan(count);
    else if (errno != EINTR)
      fail_from_errno("write", path_);
  }
}

void OutputFile::commit() {
  if (temporary_.empty()) return;
  if (fsync(descriptor_) != 0) fail_from_errno("write", path_);
  if (unnamed_) {
    unlink(temporary_.c_str());  // A process with our id may have died here.
    const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_from_errno("write", path_);
    }
  }
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_from_errno("write", path_);
  temporary_.clear();
  sync_folder(folder_of(path_));
}

}  // namespace tael
