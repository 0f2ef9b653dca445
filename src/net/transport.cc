#include "net/transport.h"

#include <cerrno>
#include <cstring>
#include <system_error>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "base/error.h"

namespace tael::net {
namespace {

std::string take_tls_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the TLS connection broke";
}

void check_file(int returned, std::string_view what, const std::string& path) {
  if (returned != 1) {
    fail(ErrorCode::InvalidArgument,
         "cannot use {} as the {}: {}. Expected an unencrypted PEM file", path, what,
         take_tls_error());
  }
}

void use_certificate(SSL_CTX* context, const TlsFiles& files) {
  check_file(SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()), "certificate",
             files.certificate);
  const bool is_read =
      SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) == 1;
  if (is_read ? SSL_CTX_check_private_key(context) != 1
              : ERR_GET_REASON(ERR_peek_error()) == X509_R_KEY_VALUES_MISMATCH) {
    ERR_clear_error();
    fail(ErrorCode::InvalidArgument, "{} is not the key of the first certificate in {}", files.key,
         files.certificate);
  }
  check_file(is_read ? 1 : 0, "certificate's key", files.key);
}

bool holds_a_root(const X509_STORE* store) {
  const auto* const objects = X509_STORE_get0_objects(store);
  for (int i = 0; i < sk_X509_OBJECT_num(objects); ++i) {
    X509* const certificate = X509_OBJECT_get0_X509(sk_X509_OBJECT_value(objects, i));
    if (certificate != nullptr && X509_self_signed(certificate, 1) == 1) return true;
  }
  return false;
}

// Revocations count if the file has them. A chain may end short of a root only if the file has
// none, or an intermediate authority would escape its root's list.
void trust_authority(SSL_CTX* context, const std::string& path) {
  check_file(SSL_CTX_load_verify_file(context, path.c_str()), "authority", path);
  X509_VERIFY_PARAM* const rules = SSL_CTX_get0_param(context);
  X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
  if (!holds_a_root(SSL_CTX_get_cert_store(context)))
    X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_PARTIAL_CHAIN);
}

int excuse_lack_of_revocations(int is_sound, X509_STORE_CTX* chain) {
  if (is_sound == 0 && X509_STORE_CTX_get_error(chain) != X509_V_ERR_UNABLE_TO_GET_CRL) return 0;
  X509_STORE_CTX_set_error(chain, X509_V_OK);
  return 1;
}

int choose_protocol(SSL* /*tls*/, const unsigned char** chosen, unsigned char* size,
                    const unsigned char* offered, unsigned offered_size, void* wanted) {
  const std::string_view offers(reinterpret_cast<const char*>(offered), offered_size);
  for (size_t at = 0; at < offers.size(); at += 1 + offered[at]) {
    if (offers.substr(at + 1, offered[at]) != static_cast<const char*>(wanted)) continue;
    *chosen = offered + at + 1;
    *size = offered[at];
    return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_NOACK;
}

}  // namespace

TlsContext::TlsContext(const TlsFiles& files, bool server)
    : context_(SSL_CTX_new(server ? TLS_server_method() : TLS_client_method()), SSL_CTX_free) {
  SSL_CTX* context = context_.get();
  if (context == nullptr) fail(ErrorCode::Unavailable, "cannot start TLS: {}", take_tls_error());
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });  // No prompt.
  if (!files.certificate.empty()) use_certificate(context, files);
  if (!files.authority.empty()) trust_authority(context, files.authority);
}

TlsContext TlsContext::for_server(const TlsFiles& files, const char* protocol) {
  TlsContext tls(files, true);
  SSL_CTX* context = tls.context_.get();
  SSL_CTX_set_alpn_select_cb(context, choose_protocol, const_cast<char*>(protocol));
  SSL_CTX_set_session_id_context(context, reinterpret_cast<const unsigned char*>(protocol),
                                 std::strlen(protocol));
  if (!files.authority.empty()) {
    auto* const names = SSL_load_client_CA_file(files.authority.c_str());
    if (names == nullptr)
      fail(ErrorCode::InvalidArgument, "{} holds no certificate", files.authority);
    SSL_CTX_set_client_CA_list(context, names);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                       excuse_lack_of_revocations);
  }
  return tls;
}

TlsContext TlsContext::for_client(const TlsFiles& files) {
  TlsContext tls(files, false);
  if (files.authority.empty()) SSL_CTX_set_default_verify_paths(tls.context_.get());
  SSL_CTX_set_verify(tls.context_.get(), SSL_VERIFY_PEER, excuse_lack_of_revocations);
  return tls;
}

bool TlsContext::is_certificate_current() const {
  const X509* certificate = SSL_CTX_get0_certificate(context_.get());
  return X509_cmp_timeframe(nullptr, X509_get0_notBefore(certificate),
                            X509_get0_notAfter(certificate)) == 0;
}

Transport::Transport(Descriptor socket, const TlsContext* tls, const std::string& host)
    : socket_(std::move(socket)),
      tls_(tls == nullptr ? nullptr : SSL_new(tls->context_.get()), SSL_free) {
  if (tls == nullptr) return;
  if (tls_ == nullptr || SSL_set_fd(tls_.get(), socket_.number()) != 1 ||
      (!host.empty() && SSL_set1_host(tls_.get(), host.c_str()) != 1))
    fail(ErrorCode::Unavailable, "cannot start TLS: {}", take_tls_error());
  if (host.empty()) {
    SSL_set_accept_state(tls_.get());
  } else {
    SSL_set_tlsext_host_name(tls_.get(), host.c_str());
    SSL_set_connect_state(tls_.get());
  }
}

Transport::Result Transport::from_errno(Result::Outcome if_blocked) {
  if (errno == EAGAIN || errno == EINTR) return {if_blocked};
  failure_ = std::generic_category().message(errno);
  return {Result::Failed};
}

Transport::Result Transport::from_tls(int returned, size_t bytes) {
  if (returned == 1) return {Result::Done, bytes};
  switch (SSL_get_error(tls_.get(), returned)) {
    case SSL_ERROR_WANT_READ: return {Result::NeedsRead};
    case SSL_ERROR_WANT_WRITE: return {Result::NeedsWrite};
    case SSL_ERROR_ZERO_RETURN: return {Result::Ended};
    case SSL_ERROR_SYSCALL: failure_ = std::generic_category().message(errno); break;
    default:
      failure_ = take_tls_error();
      if (const long flaw = SSL_get_verify_result(tls_.get()); flaw != X509_V_OK)
        failure_ += fmt::format(": {}", X509_verify_cert_error_string(flaw));
  }
  ERR_clear_error();
  return {Result::Failed};
}

Transport::Result Transport::read(std::span<char> room) {
  if (tls_ != nullptr) {
    size_t bytes = 0;
    const int returned = SSL_read_ex(tls_.get(), room.data(), room.size(), &bytes);
    return from_tls(returned, bytes);
  }
  const ssize_t bytes = recv(socket_.number(), room.data(), room.size(), 0);
  if (bytes < 0) return from_errno(Result::NeedsRead);
  return {bytes == 0 ? Result::Ended : Result::Done, static_cast<size_t>(bytes)};
}

Transport::Result Transport::write(std::string_view bytes) {
  if (tls_ != nullptr) {
    size_t written = 0;
    const int returned = SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &written);
    return from_tls(returned, written);
  }
  const ssize_t written = send(socket_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (written < 0) return from_errno(Result::NeedsWrite);
  return {Result::Done, static_cast<size_t>(written)};
}

void Transport::end_writing() {
  if (tls_ != nullptr) {
    SSL_shutdown(tls_.get());
    ERR_clear_error();
  }
  shutdown(socket_.number(), SHUT_WR);
}

}  // namespace tael::net
