#include "unreliable_disk.h"

#include <filesystem>
#include <fstream>
#include <utility>

namespace tael::test {

// It follows the system's own file in memory, whose other methods then work as they are.
struct UnreliableDisk::File {
  sqlite3_io_methods methods;
  const sqlite3_io_methods* system;
  const char* path;

  std::string name() const { return std::filesystem::path(path).filename(); }
};

UnreliableDisk::UnreliableDisk() : system_(sqlite3_vfs_find(nullptr)), vfs_(*system_) {
  current_ = this;
  vfs_.zName = kName;
  vfs_.szOsFile += sizeof(File);
  vfs_.xOpen = open;
  vfs_.xDelete = remove;
  sqlite3_vfs_register(&vfs_, 0);
}

UnreliableDisk::~UnreliableDisk() { sqlite3_vfs_unregister(&vfs_); }

UnreliableDisk::File& UnreliableDisk::ours(sqlite3_file* file) {
  return *reinterpret_cast<File*>(reinterpret_cast<char*>(file) + current_->system_->szOsFile);
}

int UnreliableDisk::open(sqlite3_vfs* /*vfs*/, const char* path, sqlite3_file* file, int flags,
                         int* granted) {
  const int code = current_->system_->xOpen(current_->system_, path, file, flags, granted);
  if (code != SQLITE_OK || path == nullptr) return code;
  File& added = ours(file) = {*file->pMethods, file->pMethods, path};
  added.methods.xWrite = write;
  added.methods.xTruncate = truncate;
  added.methods.xSync = sync;
  added.methods.xUnfetch = unfetch;
  file->pMethods = &added.methods;
  return code;
}

int UnreliableDisk::write(sqlite3_file* file, const void* bytes, int count, sqlite3_int64 offset) {
  if (current_->is_full) return SQLITE_FULL;
  const std::lock_guard lock(current_->mutex_);
  std::string& written = current_->files_[ours(file).name()].written;
  written.resize(std::max<size_t>(written.size(), offset + count));
  written.replace(offset, count, static_cast<const char*>(bytes), count);
  return ours(file).system->xWrite(file, bytes, count, offset);
}

int UnreliableDisk::truncate(sqlite3_file* file, sqlite3_int64 size) {
  const std::lock_guard lock(current_->mutex_);
  current_->files_[ours(file).name()].written.resize(size);
  return ours(file).system->xTruncate(file, size);
}

int UnreliableDisk::sync(sqlite3_file* file, int /*flags*/) {
  const std::lock_guard lock(current_->mutex_);
  Contents& contents = current_->files_[ours(file).name()];
  if (current_->failing_sync == ours(file).name()) {
    current_->failing_sync.clear();
    contents.written = contents.synced;
    return SQLITE_IOERR_FSYNC;
  }
  if (!current_->ignores_syncs) contents.synced = contents.written;
  return SQLITE_OK;
}

int UnreliableDisk::unfetch(sqlite3_file* file, sqlite3_int64 offset, void* page) {
  if (current_->after_reading_header) std::exchange(current_->after_reading_header, nullptr)();
  return ours(file).system->xUnfetch(file, offset, page);
}

int UnreliableDisk::remove(sqlite3_vfs* /*vfs*/, const char* path, int sync_folder) {
  const std::lock_guard lock(current_->mutex_);
  current_->files_.erase(std::filesystem::path(path).filename());
  return current_->system_->xDelete(current_->system_, path, sync_folder);
}

void UnreliableDisk::copy_what_is_synced(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  std::filesystem::create_directories(folder);
  for (const auto& [name, contents] : files_)
    std::ofstream(std::filesystem::path(folder) / name, std::ios::binary) << contents.synced;
}

}  // namespace tael::test
