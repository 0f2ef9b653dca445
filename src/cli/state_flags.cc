#include "cli/state_flags.h"

#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "decision/features/value_text.h"

namespace tael::cli {

Options redis_options(decision::RedisOptions& redis) {
  return {
      {"--redis", &redis.url, "URL",
       "Redis or Valkey, as redis://HOST:PORT, with several hosts for a Cluster, or as "
       "redis+sentinel://HOST:PORT,.../NAME; rediss is for TLS, and TAEL_REDIS_PASSWORD gives a "
       "password"},
      {"--redis-ca", &redis.authority, "FILE", "The authority that signed its certificate"},
      {"--redis-cert", &redis.certificate, "FILE", "This client's certificate, for mutual TLS"},
      {"--redis-key", &redis.key, "FILE", "The private key of that certificate"},
  };
}

decision::RedisOptions with_password(decision::RedisOptions redis) {
  if (const char* password = std::getenv("TAEL_REDIS_PASSWORD")) redis.password = password;
  if (const char* password = std::getenv("TAEL_REDIS_SENTINEL_PASSWORD"))
    redis.sentinel_password = password;
  return redis;
}

Options StoreFlags::options(const std::string& state_help) {
  return Options{
             {"--state", &given_.state.path, "DIR", state_help},
             {"--key-file", &given_.state.key_file, "FILE", "Encrypt what is stored with this key"},
             {.names = "--store",
              .target = &store_,
              .value = "embedded|redis",
              .help = "Where windows and ids are: in the state folder (the default), or in Redis, "
                      "for replicas to share",
              .choices = {"embedded", "redis"}},
         } +
         redis_options(given_.redis);
}

decision::StoreOptions StoreFlags::resolve() const {
  decision::StoreOptions options = given_;
  options.redis = with_password(options.redis);
  options.shares_state = store_ == "redis";
  options.warn = [](const std::string& message) { fmt::print(stderr, "tael: {}\n", message); };
  return options;
}

Options LogFlags::folder_options() {
  return {
      {"--state", &folders_, "DIR",
       "The state folder, or a fleet's postgresql:// URL; give several to read them as one", true},
      {"--key-file", &key_file_, "FILE", "The key that it is encrypted with"},
  };
}

Options LogFlags::filter_options() {
  Options options{
      {"--id", &filter_.ids, "ID", "The request with this id; may be repeated"},
      {"--customer", &filter_.customer, "TEXT", "This customer's"},
      {"--decision", &filter_.decision, "NAME", "Those of this decision"},
      {"--version", &filter_.version, "HASH", "Those of the version that begins so"},
      {"--tenant", &filter_.tenant, "NAME", "Those of this tenant"},
      {"--since", &since_, "TIME", "Those recorded from this time, or this long ago, as 24h"},
      {"--until", &until_, "TIME", "Those recorded before it"},
      {"--shadows", &shadows_, "", "What shadow versions would have said, in place of the answers"},
  };
  for (Option& option : options) option.group = "Which records (default: all)";
  return options;
}

decision::LogFilter LogFlags::filter() const {
  decision::LogFilter filter = filter_;
  if (shadows_) filter.kinds = {decision::EntryKind::Shadow};
  if (!since_.empty()) filter.since = decision::parse_moment("--since", since_);
  if (!until_.empty()) filter.until = decision::parse_moment("--until", until_);
  return filter;
}

void require_ids(decision::LogReader& reader, decision::LogFilter filter) {
  for (const std::string& id : std::exchange(filter.ids, {})) {
    filter.ids = {id};
    if (reader.for_each(filter, [](const decision::LogRecord&) {}) == 0)
      fail(ErrorCode::NotFound, "no record has the id '{}'", id);
  }
}

void print_text(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size())
    fail_from_errno("write", "standard output");
}

}  // namespace tael::cli
