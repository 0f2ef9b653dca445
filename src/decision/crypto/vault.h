#pragma once

#include <optional>
#include <string>

#include "decision/crypto/digest.h"

// Whatever a state folder or Redis holds about a person passes through this folder. What must be
// read again, such as a record, is sealed. What must only be found again, such as an id or a
// window's key, is replaced by a digest. The algorithms are OpenSSL's.

namespace tael::decision {

// Hides what is stored about people, if it has a key. Without one it still digests, and seals by
// copying. docs/reference/decision-log.md gives the construction. Safe to share among threads.
class Vault {
 public:
  // The file holds 32 bytes, or 64 hexadecimal digits. An empty path gives no key.
  explicit Vault(const std::string& key_file = {});

  bool has_key() const { return keys_.has_value(); }
  // Tells keys apart, and reveals none. Empty with no key.
  std::string fingerprint() const;
  // Throws InvalidArgument unless the fingerprint is this one's. `holder` names what has it, and
  // `kind` says what that is, such as a folder.
  void require_key_of(std::string_view its_fingerprint, std::string_view holder,
                      std::string_view kind) const;

  // Stands for the parts wherever they have to be found again. With a key, nobody else can make it.
  Digest digest(std::initializer_list<std::string_view> parts) const;

  // AES-256-GCM. The same text and context give the same bytes, so replicas agree on them.
  std::string seal(std::string_view text, std::string_view context = {}) const;
  size_t sealed_size(size_t text_size) const;
  // Throws InvalidModel if the bytes were altered, or sealed with another key.
  std::string open(std::string_view sealed) const;

 private:
  struct Keys {
    Digest digests;
    Digest nonces;
    Digest messages;
  };

  std::optional<Keys> keys_;
};

}  // namespace tael::decision
