#pragma once

#include <cstddef>
#include <span>

// SQLite does not notice most damage to a page: it just finds fewer rows. It can, however, leave
// some bytes unused at the end of every page, and a checksum is kept there.

namespace tael::decision {

constexpr int kPageBytes = 4096;
constexpr int kChecksumBytes = 16;

using Page = std::span<std::byte, kPageBytes>;

// Whether this is the first page of a database whose pages have room for checksums.
bool announces_checksums(Page page);

void write_checksum(Page page);
bool has_right_checksum(Page page);

}  // namespace tael::decision
