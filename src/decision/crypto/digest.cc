#include "decision/crypto/digest.h"

#include <memory>

#include <openssl/evp.h>
#include <sys/random.h>

#include "base/error.h"
#include "base/file.h"

namespace tael::decision {
namespace {

// OpenSSL's one-call form looks the algorithm up each time, which costs more than a short hash.
class Hasher {
 public:
  Hasher() {
    static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
    thread_local const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                                  EVP_MD_CTX_free);
    context_ = context.get();
    if (context_ == nullptr || EVP_DigestInit_ex(context_, kAlgorithm, nullptr) != 1)
      fail(ErrorCode::Internal, "OpenSSL has no SHA-256");
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_, bytes.data(), bytes.size()); }

  Digest finish() {
    Digest digest;
    EVP_DigestFinal_ex(context_, reinterpret_cast<unsigned char*>(digest.bytes.data()), nullptr);
    return digest;
  }

 private:
  EVP_MD_CTX* context_;
};

}  // namespace

int64_t Digest::number() const { return unpack(view()); }

Digest sha256(std::string_view bytes) {
  Hasher hasher;
  hasher.add(bytes);
  return hasher.finish();
}

Digest sha256_of_parts(std::initializer_list<std::string_view> parts) {
  Hasher hasher;
  for (const std::string_view part : parts) {
    hasher.add(Packed(std::ssize(part)));
    hasher.add(part);
  }
  return hasher.finish();
}

Packed::Packed(int64_t number) {
  for (size_t i = 0; i < bytes_.size(); ++i) bytes_[i] = static_cast<char>(number >> 8 * i);
}

int64_t unpack(std::string_view bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < 8 && i < bytes.size(); ++i)
    number |= uint64_t{static_cast<unsigned char>(bytes[i])} << 8 * i;
  return static_cast<int64_t>(number);
}

std::string random_bytes(size_t count) {
  constexpr size_t kMostAtOnce = 256;  // The system never gives fewer than asked, up to this.
  thread_local std::string stock;
  while (stock.size() < count) {
    char fresh[kMostAtOnce];
    if (getrandom(fresh, sizeof fresh, 0) != sizeof fresh) fail_from_errno("read", "random bytes");
    stock.append(fresh, sizeof fresh);
  }
  std::string bytes = stock.substr(stock.size() - count);
  stock.resize(stock.size() - count);
  return bytes;
}

}  // namespace tael::decision
