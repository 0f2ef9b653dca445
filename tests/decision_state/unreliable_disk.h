#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include <sqlite3.h>

namespace tael::test {

// A SQLite VFS over the system's that knows what has been synced, and can fill up or fail. One at a
// time.
class UnreliableDisk {
 public:
  static constexpr const char* kName = "unreliable";

  UnreliableDisk();
  ~UnreliableDisk();

  // Writes into a folder what a power cut would now leave: each file as it was at its last sync.
  void copy_what_is_synced(const std::string& folder);

  std::atomic<bool> is_full = false;
  std::atomic<bool> ignores_syncs = false;  // As a program that forgot to sync would leave things.

  // These two act once, and are for a test with one thread.
  // The next sync of the file with this name fails and, as on Linux, drops what it should have
  // saved.
  std::string failing_sync;
  // It runs when a checkpoint has read the header of a write-ahead log that has changed.
  std::function<void()> after_reading_header;

 private:
  struct File;
  struct Contents {
    std::string written;
    std::string synced;
  };

  static int open(sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags, int* granted);
  static int write(sqlite3_file* file, const void* bytes, int count, sqlite3_int64 offset);
  static int truncate(sqlite3_file* file, sqlite3_int64 size);
  static int sync(sqlite3_file* file, int flags);
  static int unfetch(sqlite3_file* file, sqlite3_int64 offset, void* page);
  static int remove(sqlite3_vfs* vfs, const char* path, int sync_folder);
  static File& ours(sqlite3_file* file);

  static inline UnreliableDisk* current_ = nullptr;
  sqlite3_vfs* system_;
  sqlite3_vfs vfs_;
  std::mutex mutex_;
  std::map<std::string, Contents> files_;  // By name, without the folder.
};

}  // namespace tael::test
