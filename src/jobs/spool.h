#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "net/descriptor.h"

namespace tael {

// Holds bytes that a later pass of a job will read: in memory up to a limit, and beyond that in a
// temporary file. The file has no name, so it goes with the process. Safe to share among threads.
class Spool {
 public:
  // Bytes that are added a little at a time, and taken all at once.
  class Pile {
   public:
    // It gathers `piece_bytes` before it writes them to the file. The spool must outlive it.
    Pile(Spool& spool, size_t piece_bytes) : spool_(spool), piece_bytes_(piece_bytes) {}

    // Any number of threads.
    void add(std::string_view bytes);
    // Replaces `bytes` with all that was added, in that order, and leaves the pile empty.
    void take(std::string& bytes);

   private:
    struct Piece {
      char* page = nullptr;  // Null if it is in the file.
      int64_t offset = 0;
      size_t size = 0;
    };

    // Returns those for which there is no room.
    std::string_view add_to_memory(std::string_view bytes);

    Spool& spool_;
    const size_t piece_bytes_;
    std::mutex mutex_;
    std::vector<Piece> pieces_;
    std::string tail_;
  };

  explicit Spool(int64_t memory_bytes) : room_(memory_bytes) {}

 private:
  static constexpr size_t kPageBytes = 4 << 10;

  // Null once the limit is reached.
  char* take_page();
  void give_page(char* page);
  // Returns their offset.
  int64_t write(std::string_view bytes);
  void read(int64_t offset, char* bytes, size_t size) const;

  std::mutex mutex_;
  int64_t room_;  // That has yet to be allocated.
  std::vector<Buffer> slabs_;
  std::vector<char*> free_pages_;
  std::string folder_;
  net::Descriptor file_;
  int64_t file_size_ = 0;
};

}  // namespace tael
