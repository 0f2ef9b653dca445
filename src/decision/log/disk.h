#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "decision/log/health.h"

struct sqlite3_file;
struct sqlite3_vfs;

namespace tael::decision {

// The layer through which SQLite reaches one state folder's files (a VFS, in SQLite's terms). It
// passes everything on to the system's, and closes three gaps on the way:
//
// - Every page is written with a checksum, and checked when it is read.
// - A checkpoint counts pages as copied only once they are synced, and a failed sync stops the
//   folder. SQLite alone would go on, and drop the only good copies from the write-ahead log.
// - The write-ahead log never starts again while a checkpoint is under way, in any process. Before
//   3.51.3, SQLite can lose commits if it does.
//
// The locks and the counter that this relies on are in https://sqlite.org/walformat.html.
class Disk {
 public:
  // An empty `system_vfs` is SQLite's default.
  Disk(std::string folder, const std::string& system_vfs, Health::Warn warn);
  ~Disk();

  // What to open a connection with.
  const std::string& vfs_name() const { return name_; }
  Health& health() { return health_; }

  // It turns this on by itself when it reads a database that has checksums. The caller does so for
  // one that it is about to write afresh.
  void set_writes_checksums(bool writes) { writes_checksums_ = writes; }

  // Makes one connection count the damaged pages that it reads, where it would refuse them.
  static void count_damage(sqlite3_file* database_file, int64_t* damaged_pages);

 private:
  struct File;

  const std::string folder_;
  const std::string name_;
  Health health_;
  std::atomic<bool> writes_checksums_ = false;
  sqlite3_vfs* system_;
  std::unique_ptr<sqlite3_vfs> vfs_;
};

}  // namespace tael::decision
