#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "net/descriptor.h"

namespace tael::service {

// A range of a POSIX shared memory object. It is read and written by system calls and never mapped,
// so a client that shrinks the object fails its own request and cannot crash the server.
struct Region {
  std::string name;
  std::string key;
  int64_t offset = 0;
  int64_t size = 0;
  std::shared_ptr<const net::Descriptor> object;

  // Throws InvalidArgument unless it lies within this one.
  Region part(int64_t part_offset, int64_t part_size) const;

  std::string read() const;
  void write(std::string_view bytes) const;
};

// Triton's system shared memory. Each tenant sees only its own regions. Safe to share among
// threads.
class SharedMemory {
 public:
  Status add(int tenant, Region region);
  // No name means all.
  void remove(int tenant, std::string_view name);
  std::vector<Region> list(int tenant, std::string_view name) const;

  // Throws NotFound.
  Region find(int tenant, std::string_view name) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<int, std::string>, Region> regions_;
};

}  // namespace tael::service
