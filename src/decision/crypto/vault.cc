#include "decision/crypto/vault.h"

#include <memory>

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/settings.h"

namespace tael::decision {
namespace {

constexpr size_t kKeyBytes = 32;
constexpr size_t kNonceBytes = 16;
constexpr int kTagBytes = 16;

const unsigned char* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

Digest hmac(std::string_view key, std::string_view message) {
  Digest digest;
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), unsigned_data(message),
           message.size(), reinterpret_cast<unsigned char*>(digest.bytes.data()),
           nullptr) == nullptr)
    fail(ErrorCode::Internal, "OpenSSL has no HMAC-SHA-256");
  return digest;
}

// Each message has a key of its own, so the IV can be fixed and no count of messages is too many.
bool run_gcm(const Digest& key, bool encrypts, std::string_view input, char* output, char* tag) {
  static const EVP_CIPHER* const kCipher = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  constexpr unsigned char kIv[12] = {};
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* context = owner.get();
  auto* out = reinterpret_cast<unsigned char*>(output);
  int length = 0;
  return EVP_CipherInit_ex(context, kCipher, nullptr, unsigned_data(key.view()), kIv, encrypts) &&
         EVP_CipherUpdate(context, out, &length, unsigned_data(input),
                          static_cast<int>(input.size())) &&
         (encrypts || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_SET_TAG, kTagBytes, tag)) &&
         EVP_CipherFinal_ex(context, out + length, &length) &&
         (!encrypts || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, kTagBytes, tag));
}

}  // namespace

Vault::Vault(const std::string& key_file) {
  if (key_file.empty()) return;
  std::string key(read_file(key_file).text());
  // Half of a key in hex has 32 bytes too, and must not pass for a whole one.
  const std::string digits = key.substr(0, key.find_last_not_of(" \r\n") + 1);
  if (const std::optional<std::string> decoded = from_hex(digits)) key = *decoded;
  if (key.size() != kKeyBytes) {
    fail(ErrorCode::InvalidArgument,
         "{}: a key is 64 hexadecimal digits or 32 bytes; 'openssl rand -hex 32' makes one",
         key_file);
  }
  keys_ = {hmac(key, "digests"), hmac(key, "nonces"), hmac(key, "messages")};
}

std::string Vault::fingerprint() const {
  return keys_ ? to_hex(digest({"fingerprint"}).view(8)) : "";
}

void Vault::require_key_of(std::string_view its_fingerprint, std::string_view holder,
                           std::string_view kind) const {
  if (its_fingerprint == fingerprint()) return;
  const std::string setting = setting_name("--key-file");
  if (its_fingerprint.empty()) {
    fail(ErrorCode::InvalidArgument,
         "{} was begun without encryption: leave out {}, or use a new {}", holder, setting, kind);
  }
  if (has_key()) fail(ErrorCode::InvalidArgument, "{} is encrypted with another key", holder);
  fail(ErrorCode::InvalidArgument, "{} is encrypted: give its key with {}", holder, setting);
}

Digest Vault::digest(std::initializer_list<std::string_view> parts) const {
  const Digest plain = sha256_of_parts(parts);
  return keys_ ? hmac(keys_->digests.view(), plain.view()) : plain;
}

std::string Vault::seal(std::string_view text, std::string_view context) const {
  if (!keys_) return std::string(text);
  const Digest nonce = hmac(keys_->nonces.view(), sha256_of_parts({context, text}).view());
  std::string sealed(nonce.view(kNonceBytes));
  sealed.resize(kNonceBytes + text.size() + kTagBytes);
  if (!run_gcm(hmac(keys_->messages.view(), nonce.view(kNonceBytes)), true, text,
               &sealed[kNonceBytes], &sealed[kNonceBytes + text.size()]))
    fail(ErrorCode::Internal, "OpenSSL has no AES-256-GCM");
  return sealed;
}

size_t Vault::sealed_size(size_t text_size) const {
  return keys_ ? kNonceBytes + text_size + kTagBytes : text_size;
}

std::string Vault::open(std::string_view sealed) const {
  if (!keys_) return std::string(sealed);
  check_model(sealed.size() >= kNonceBytes + kTagBytes, "encrypted data is cut short");
  std::string text(sealed.size() - kNonceBytes - kTagBytes, '\0');
  std::string tag(sealed.substr(kNonceBytes + text.size()));
  check_model(run_gcm(hmac(keys_->messages.view(), sealed.substr(0, kNonceBytes)), false,
                      sealed.substr(kNonceBytes, text.size()), text.data(), tag.data()),
              "encrypted data was altered, or was written with another key");
  return text;
}

}  // namespace tael::decision
