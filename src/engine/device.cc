#include "engine/device.h"

#include <charconv>

#include "base/error.h"

namespace tael {

Device parse_device(std::string_view text) {
  if (text == "cpu") return {Device::Kind::Cpu};
  if (text == "cuda") return {Device::Kind::Cuda};
  if (text == "auto") return {Device::Kind::Auto};
  if (text == "reference") return {Device::Kind::Reference};
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    int ordinal = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + kPrefix.size(), end, ordinal).ptr == end && ordinal >= 0)
      return {Device::Kind::Cuda, ordinal};
  }
  fail(ErrorCode::InvalidArgument, "'{}' is not a device: use cpu, cuda, cuda:N, auto or reference",
       text);
}

std::string to_string(const Device& device) {
  switch (device.kind) {
    case Device::Kind::Cpu: return "cpu";
    case Device::Kind::Cuda: return fmt::format("cuda:{}", device.ordinal);
    case Device::Kind::Auto: return "auto";
    case Device::Kind::Reference: break;
  }
  return "reference";
}

}  // namespace tael
