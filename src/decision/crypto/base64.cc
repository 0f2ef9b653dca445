#include "decision/crypto/base64.h"

#include <algorithm>

#include <openssl/evp.h>

namespace tael::decision {

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  if (text.empty()) return "";
  std::string bytes(text.size(), '\0');
  const int length = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                     reinterpret_cast<const unsigned char*>(text.data()),
                                     static_cast<int>(text.size()));
  if (length < 3) return std::nullopt;
  // The library counts the padding as bytes.
  bytes.resize(length - std::ranges::count(text.substr(text.size() - 2), '='));
  return bytes;
}

}  // namespace tael::decision
