#include "decision/features/sample_text.h"

#include "base/error.h"
#include "base/hash.h"
#include "decision/crypto/base64.h"

namespace tael::decision {

std::string sample_as_text(std::string_view definition, std::string_view bytes) {
  return fmt::format("{:08x}:{}", static_cast<uint32_t>(checksum(definition)), to_base64(bytes));
}

std::optional<std::string> read_sample_text(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  if (text == prefix) return "";
  std::optional<std::string> bytes = from_base64(text.substr(prefix.size()));
  check_model(bytes.has_value(), "a sample is damaged");
  return bytes;
}

}  // namespace tael::decision
