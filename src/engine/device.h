#pragma once

#include <string>
#include <string_view>

namespace tael {

struct Device {
  enum class Kind { Cpu, Cuda, Auto, Reference };

  Kind kind = Kind::Cpu;
  int ordinal = 0;  // Which GPU.

  bool operator==(const Device&) const = default;
};

// "cpu", "cuda", "cuda:1", "auto" or "reference". Throws InvalidArgument for anything else.
Device parse_device(std::string_view text);
std::string to_string(const Device& device);

}  // namespace tael
