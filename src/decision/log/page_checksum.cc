#include "decision/log/page_checksum.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/hash.h"

namespace tael::decision {
namespace {

using ChecksumWords = std::array<uint32_t, 4>;

ChecksumWords stored_words(Page page) {
  ChecksumWords words;
  std::memcpy(words.data(), page.last<kChecksumBytes>().data(), kChecksumBytes);
  return words;
}

std::array<uint32_t, 2> checksum_of(Page page) {
  return std::bit_cast<std::array<uint32_t, 2>>(
      checksum(page.first<kPageBytes - kChecksumBytes>()));
}

}  // namespace

bool announces_checksums(Page page) {
  constexpr char kMagic[] = "SQLite format 3";
  constexpr size_t kReservedBytesAt = 20;
  return std::memcmp(page.data(), kMagic, sizeof kMagic) == 0 &&
         page[kReservedBytesAt] == std::byte{kChecksumBytes};
}

// A page gets its checksum on its way into the write-ahead log, so that it is right whichever
// program later copies it into the database. By then SQLite has summed the page for the log's own
// check, two words at a time: s0 += x[i] + s1, s1 += x[i + 1] + s0. The first two words here are
// our checksum, and the other two cancel what changing those does to SQLite's sums.
void write_checksum(Page page) {
  const ChecksumWords old = stored_words(page);
  const auto [first, second] = checksum_of(page);
  const uint32_t first_change = first - old[0];
  const uint32_t both_changes = first_change + (second - old[1]);
  const ChecksumWords words{first, second, old[2] - first_change - both_changes,
                            old[3] - both_changes};
  std::memcpy(page.last<kChecksumBytes>().data(), words.data(), kChecksumBytes);
}

bool has_right_checksum(Page page) {
  const ChecksumWords stored = stored_words(page);
  return checksum_of(page) == std::array{stored[0], stored[1]};
}

}  // namespace tael::decision
