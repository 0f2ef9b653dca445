#include "service/shared_memory.h"

#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/error.h"

namespace tael::service {
namespace {

constexpr size_t kMostRegions = 1024;

bool lies_within(int64_t offset, int64_t size, int64_t whole) {
  return offset >= 0 && size >= 0 && offset <= whole && size <= whole - offset;
}

void open_object(Region& region) {
  const std::string_view name = std::string_view(region.key).substr(region.key.starts_with('/'));
  if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != name.npos)
    fail(ErrorCode::InvalidArgument, "the key must name a shared memory object, as /input does");
  net::Descriptor object(shm_open(region.key.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK, 0));
  struct stat status{};
  if (!object || fstat(object.number(), &status) != 0) {
    fail(ErrorCode::InvalidArgument, "Unable to open shared memory region: '{}': {}", region.key,
         std::generic_category().message(errno));
  }
  if (!S_ISREG(status.st_mode) || !lies_within(region.offset, region.size, status.st_size)) {
    fail(ErrorCode::InvalidArgument, "{} bytes at offset {} do not lie within '{}', which has {}",
         region.size, region.offset, region.key, status.st_size);
  }
  region.object = std::make_shared<const net::Descriptor>(std::move(object));
}

}  // namespace

Region Region::part(int64_t part_offset, int64_t part_size) const {
  if (!lies_within(part_offset, part_size, size)) {
    fail(ErrorCode::InvalidArgument,
         "{} bytes at offset {} do not lie within the shared memory region '{}', which has {}",
         part_size, part_offset, name, size);
  }
  return {name, key, offset + part_offset, part_size, object};
}

std::string Region::read() const {
  std::string bytes(size, '\0');
  if (pread(object->number(), bytes.data(), size, offset) != size)
    fail(ErrorCode::InvalidArgument, "the shared memory region '{}' has shrunk", name);
  return bytes;
}

void Region::write(std::string_view bytes) const {
  if (bytes.size() > size) {
    fail(ErrorCode::InvalidArgument,
         "shared memory size specified with the request ({} bytes) should be at least {} bytes to "
         "hold the results",
         size, bytes.size());
  }
  if (pwrite(object->number(), bytes.data(), bytes.size(), offset) != bytes.size())
    fail(ErrorCode::Unavailable, "cannot write to the shared memory region '{}'", name);
}

Status SharedMemory::add(int tenant, Region region) {
  if (region.name.empty()) fail(ErrorCode::InvalidArgument, "a region needs a name");
  open_object(region);
  const std::lock_guard lock(mutex_);
  if (regions_.size() >= kMostRegions)
    fail(ErrorCode::Unavailable, "{} regions are registered, which is the limit", kMostRegions);
  if (regions_.try_emplace({tenant, region.name}, region).second) return {};
  return {Status::AlreadyExists,
          fmt::format("shared memory region '{}' already in manager", region.name)};
}

void SharedMemory::remove(int tenant, std::string_view name) {
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [&](const auto& entry) {
    return entry.first.first == tenant && (name.empty() || entry.second.name == name);
  });
}

std::vector<Region> SharedMemory::list(int tenant, std::string_view name) const {
  if (!name.empty()) return {find(tenant, name)};
  const std::lock_guard lock(mutex_);
  std::vector<Region> regions;
  for (const auto& [owner, region] : regions_) {
    if (owner.first == tenant) regions.push_back(region);
  }
  return regions;
}

Region SharedMemory::find(int tenant, std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find({tenant, std::string(name)});
  if (found == regions_.end())
    fail(ErrorCode::NotFound, "Unable to find system shared memory region: '{}'", name);
  return found->second;
}

}  // namespace tael::service
