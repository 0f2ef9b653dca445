#include "decision/log/disk.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <optional>

#include <sqlite3.h>

#include "base/error.h"
#include "base/hex.h"
#include "decision/crypto/digest.h"
#include "decision/log/page_checksum.h"

namespace tael::decision {
namespace {

// The locks of the write-ahead log's index. To start the log again, a writer takes those of all the
// readers but the first.
constexpr int kCheckpointLock = 1;
constexpr int kRestartLocks = 4;
constexpr int kRestartLockCount = 4;
constexpr int kTakeLock = SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE;
constexpr int kDropLock = SQLITE_SHM_UNLOCK | SQLITE_SHM_EXCLUSIVE;

std::string next_vfs_name() {
  static std::atomic<int> count = 0;
  // A process may hold several copies of this code, so the address is a part of the name.
  return fmt::format("tael-{}-{}", static_cast<void*>(&count), ++count);
}

}  // namespace

// What is kept for an open file. SQLite finds it through the file's table of methods, which is a
// copy of the system's with a few replaced.
struct Disk::File : sqlite3_io_methods {
  const sqlite3_io_methods* system = nullptr;
  Disk* disk = nullptr;
  std::string path;
  File* database = nullptr;  // For a database, itself; for a write-ahead log, its database.

  // The rest is for a database.
  bool has_checksums = false;
  int64_t* damaged_pages = nullptr;
  bool has_unsynced_writes = false;
  bool is_checkpointing = false;
  uint32_t copied_before_checkpoint = 0;

  static File& of(sqlite3_file* file) {
    return *const_cast<File*>(static_cast<const File*>(file->pMethods));
  }

  static int open(sqlite3_vfs* vfs, const char* name, sqlite3_file* file, int flags, int* granted) {
    Disk& disk = *static_cast<Disk*>(vfs->pAppData);
    auto ours = std::make_unique<File>();
    // A temporary file may hold records, and be as large as the database, so it stays in the
    // folder. SQLite removes its name at once, and wants that name to end in two zeros.
    ours->path = name != nullptr ? name
                                 : fmt::format("{}/{}.temporary{}", disk.folder_,
                                               to_hex(random_bytes(8)), '\0');
    const int code = disk.system_->xOpen(disk.system_, name != nullptr ? name : ours->path.c_str(),
                                         file, flags, granted);
    if (code != SQLITE_OK) return code;

    static_cast<sqlite3_io_methods&>(*ours) = *file->pMethods;
    ours->system = file->pMethods;
    ours->disk = &disk;
    if ((flags & SQLITE_OPEN_MAIN_DB) != 0) ours->database = ours.get();
    if ((flags & SQLITE_OPEN_WAL) != 0) ours->database = &of(sqlite3_database_file_object(name));
    ours->xClose = close;
    ours->xRead = read;
    ours->xWrite = write;
    ours->xSync = sync;
    ours->xShmLock = lock_index;
    file->pMethods = ours.release();
    return SQLITE_OK;
  }

  static int close(sqlite3_file* file) {
    const std::unique_ptr<File> ours(&of(file));
    file->pMethods = ours->system;
    return ours->system->xClose(file);
  }

  static int read(sqlite3_file* file, void* bytes, int count, sqlite3_int64 offset) {
    const File& ours = of(file);
    const int code = ours.system->xRead(file, bytes, count, offset);
    if (ours.database == nullptr || count != kPageBytes) return code;
    File& database = *ours.database;
    // SQLite takes a page beyond the end of the file for one of zeros, as the checksum will not.
    if (code != SQLITE_OK && code != SQLITE_IOERR_SHORT_READ) return code;
    const Page page(static_cast<std::byte*>(bytes), kPageBytes);
    // A connection reads the first page before any other, and again after another has written.
    if (!database.has_checksums && announces_checksums(page))
      ours.disk->writes_checksums_ = database.has_checksums = true;
    if (!database.has_checksums || has_right_checksum(page)) return code;
    if (database.damaged_pages == nullptr) return SQLITE_IOERR_DATA;
    ++*database.damaged_pages;
    return code;
  }

  static int write(sqlite3_file* file, const void* bytes, int count, sqlite3_int64 offset) {
    File& ours = of(file);
    ours.has_unsynced_writes = true;
    if (ours.database == nullptr || count != kPageBytes || !ours.disk->writes_checksums_)
      return ours.system->xWrite(file, bytes, count, offset);
    std::array<std::byte, kPageBytes> page;
    std::memcpy(page.data(), bytes, kPageBytes);
    write_checksum(page);
    return ours.system->xWrite(file, page.data(), count, offset);
  }

  static int sync(sqlite3_file* file, int flags) {
    File& ours = of(file);
    const int code = ours.system->xSync(file, flags);
    if (code == SQLITE_OK)
      ours.has_unsynced_writes = false;
    else
      ours.disk->health_.stop(fmt::format("the disk failed to sync {}", ours.path));
    return code;
  }

  static int lock_index(sqlite3_file* file, int first, int count, int flags) {
    File& ours = of(file);
    if (first == kCheckpointLock && count == 1) {
      if (flags == kTakeLock) return ours.begin_checkpoint(file);
      if (flags == kDropLock) return ours.end_checkpoint(file);
    }
    const auto pass_on = [&] { return ours.system->xShmLock(file, first, count, flags); };
    if (first != kRestartLocks || count != kRestartLockCount || ours.is_checkpointing)
      return pass_on();
    // A writer that is told that these locks are busy appends to the log as it is.
    if (flags == kTakeLock) {
      if (const int code = ours.system->xShmLock(file, kCheckpointLock, 1, kTakeLock)) return code;
    }
    const int code = pass_on();
    if (flags != kTakeLock || code != SQLITE_OK)
      ours.system->xShmLock(file, kCheckpointLock, 1, kDropLock);
    return code;
  }

  // How many of the log's frames count as copied into the database. Null if there is no index yet.
  uint32_t* frames_copied(sqlite3_file* file) const {
    constexpr int kRegionBytes = 32 << 10;
    constexpr size_t kWord = 24;
    volatile void* index = nullptr;
    system->xShmMap(file, 0, kRegionBytes, 0, &index);
    return index == nullptr ? nullptr : static_cast<uint32_t*>(const_cast<void*>(index)) + kWord;
  }

  int begin_checkpoint(sqlite3_file* file) {
    if (const int code = system->xShmLock(file, kCheckpointLock, 1, kTakeLock)) return code;
    is_checkpointing = true;
    uint32_t* copied = frames_copied(file);
    copied_before_checkpoint = copied == nullptr ? 0 : std::atomic_ref(*copied).load();
    return SQLITE_OK;
  }

  // SQLite does not sync after a checkpoint that a commit has overtaken. If our sync fails, the
  // count goes back, so that the next checkpoint, in whatever process, writes those pages again.
  int end_checkpoint(sqlite3_file* file) {
    if (has_unsynced_writes && sync(file, SQLITE_SYNC_NORMAL | SQLITE_SYNC_DATAONLY) != SQLITE_OK) {
      if (uint32_t* copied = frames_copied(file)) {
        const std::atomic_ref count(*copied);
        count = std::min(count.load(), copied_before_checkpoint);
      }
    }
    is_checkpointing = false;
    return system->xShmLock(file, kCheckpointLock, 1, kDropLock);
  }
};

Disk::Disk(std::string folder, const std::string& system_vfs, Health::Warn warn)
    : folder_(std::filesystem::absolute(std::move(folder))),
      name_(next_vfs_name()),
      health_(std::move(warn)) {
  // Counting its memory would put all connections behind one lock. This does nothing if the
  // process has used SQLite already.
  [[maybe_unused]] static const int kConfigured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  system_ = sqlite3_vfs_find(system_vfs.empty() ? nullptr : system_vfs.c_str());
  if (system_ == nullptr) fail(ErrorCode::Internal, "SQLite has no VFS '{}'", system_vfs);
  // Another thread may be registering a VFS, which changes the links between them.
  sqlite3_mutex* links = sqlite3_mutex_alloc(SQLITE_MUTEX_STATIC_MAIN);
  sqlite3_mutex_enter(links);
  vfs_ = std::make_unique<sqlite3_vfs>(*system_);
  sqlite3_mutex_leave(links);
  vfs_->zName = name_.c_str();
  vfs_->pAppData = this;
  vfs_->xOpen = File::open;
  sqlite3_vfs_register(vfs_.get(), 0);
}

Disk::~Disk() { sqlite3_vfs_unregister(vfs_.get()); }

void Disk::count_damage(sqlite3_file* database_file, int64_t* damaged_pages) {
  File::of(database_file).damaged_pages = damaged_pages;
}

}  // namespace tael::decision
