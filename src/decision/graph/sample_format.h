#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"

// A sample is the few facts from which a subgraph's tensors follow exactly. Records keep it, so
// this layout never changes under one version. Numbers are LEB128, and values little-endian
// float32.
//
//   the version, then a bit for each slot that is filled, then for each of those:
//     1 + the node's role in the edge that led to it, or 0 for a seed with no edge
//     if there is an edge: its age in whole seconds, and its values
//     for each role that the node's type has, and each count window: how many edges

namespace tael::graph {

constexpr uint64_t kSampleVersion = 1;

inline void append_number(uint64_t number, std::string& bytes) {
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

// Throws InvalidArgument at the end of the bytes.
class SampleReader {
 public:
  explicit SampleReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(size_t count) {
    expect(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      expect(shift < 64);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  bool at_end() const { return rest_.empty(); }

  static void expect(bool holds) {
    if (!holds) fail(ErrorCode::InvalidArgument, "the stored subgraph is damaged");
  }

 private:
  std::string_view rest_;
};

}  // namespace tael::graph
