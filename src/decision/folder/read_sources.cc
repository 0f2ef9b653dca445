#include <algorithm>

#include <re2/re2.h>

#include "base/hex.h"
#include "connectors/postgres.h"
#include "decision/crypto/digest.h"
#include "decision/folder/reading.h"
#include "net/url.h"

namespace tael::decision {
namespace {

constexpr int kMostConnections = 1024;

bool matches(std::string_view text, const char* pattern) {
  return RE2::PartialMatch({text.data(), text.size()}, RE2(pattern));
}

// One line, in which ${NAME} stands for a secret. The folder is copied to the log and shown in the
// console, so a setting that `is_secret` must name one. No message quotes the text.
const std::string& read_line(const Setting& setting, bool is_secret) {
  const std::string& text = setting.text();
  if (!matches(text, R"(^(\$+\{[A-Z0-9_]+\}|\$+[^${\r\n\x00]|[^$\r\n\x00])*\$*$)"))
    setting.reject("'{}' is one line, and names a secret as ${{NAME}}, in capitals", setting.key());
  if (is_secret && text.find("${") == text.npos) {
    setting.reject(
        "a folder holds no secret: write ${{NAME}} in its place, and give it to the server in the "
        "environment variable TAEL_SECRET_NAME");
  }
  return text;
}

void read_http_source(const Setting& entry, FolderFiles& files, Source& source) {
  entry.expect_keys(
      {"url", "timeout", "connections", "headers", "authority", "certificate", "key", "proxy"});
  const std::optional<net::Url> url = net::Url::parse(source.url, "");
  if (!url || (url->scheme != "http" && url->scheme != "https") ||
      source.url.find_first_of("?#{") != source.url.npos) {
    entry.require("url").reject(
        "'url' is https://HOST[:PORT][/PATH], with no user, query or braces, or the like with http "
        "or postgresql");
  }
  while (source.url.ends_with('/')) source.url.pop_back();
  source.connections = 64;
  for (const Setting& header : entry.entries_of("headers")) {
    if (!matches(header.key(), "^[A-Za-z0-9_-]+$")) header.reject("that is no name of a header");
    const bool is_secret = matches(header.key(), "(?i)auth|cookie|key|password|secret|token");
    source.headers.push_back(header.key() + ": " + read_line(header, is_secret));
  }
  const auto read_certificates = [&](std::string_view key) {
    const Setting* file = entry.find(key);
    if (file == nullptr) return std::string();
    std::string text = at_place(file->where(), [&] { return files.read_text(file->text()); });
    if (text.find("-----BEGIN CERTIFICATE") == text.npos || text.find("PRIVATE KEY") != text.npos)
      file->reject("'{}' names a file of certificates in PEM, with no private key", key);
    return text;
  };
  source.authority = read_certificates("authority");
  source.certificate = read_certificates("certificate");
  if (entry.find("key") || entry.find("certificate")) {
    entry.require("certificate");
    source.key = read_line(entry.require("key"), true);
  }
  if (const Setting* proxy = entry.find("proxy"))
    source.proxy = read_line(*proxy, proxy->text().find('@') != std::string::npos);
}

void read_postgres_source(const Setting& entry, Source& source) {
  entry.expect_keys({"url", "timeout", "connections", "password"});
  if (matches(source.url, R"(^\w+://[^/@]*:[^/]*@|[?&](ssl)?password=|\{)")) {
    entry.require("url").reject(
        "'url' holds no password or braces: write 'password: ${{NAME}}' beside it, and give that "
        "to the server in the environment variable TAEL_SECRET_NAME");
  }
  source.connections = 8;
  if (const Setting* password = entry.find("password"))
    source.password = read_line(*password, true);
}

}  // namespace

void read_sources(Reading& reading) {
  for (const Setting& entry : reading.root.entries_of("sources")) {
    Source source{.name = entry.key(), .url = entry.require("url").text()};
    source.is_postgres = is_postgres_url(source.url);
    if (source.is_postgres)
      read_postgres_source(entry, source);
    else
      read_http_source(entry, reading.decision.files, source);
    if (const Setting* timeout = entry.find("timeout")) {
      constexpr int64_t kLongest = 60'000'000;
      source.timeout = timeout->duration();
      if (source.timeout > kLongest) timeout->reject("'timeout' is at most 60s");
    }
    if (const Setting* count = entry.find("connections"))
      source.connections = read_count(*count, 1, kMostConnections);
    source.definition =
        to_hex(sha256_of_parts({source.name, source.url, std::to_string(source.timeout),
                                std::to_string(source.connections), source.password,
                                join(source.headers, "\n"), source.authority, source.certificate,
                                source.key, source.proxy})
                   .view(16));
    reading.decision.features.sources.push_back(std::make_shared<Source>(std::move(source)));
  }
}

}  // namespace tael::decision
