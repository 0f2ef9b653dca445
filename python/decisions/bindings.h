#pragma once

#include <cstdlib>

#include "decision/engine/stores.h"
#include "native/keywords.h"

namespace tael::python {

// Each is defined in the file of its name.
void bind_decision(nanobind::module_& module);
void bind_decision_jobs(nanobind::module_& module);

// The keywords that say where windows, ids and records are.
inline decision::StoreOptions take_stores(Keywords& keywords) {
  decision::StoreOptions stores;
  keywords.take("state", stores.state.path);
  keywords.take("key_file", stores.state.key_file);
  keywords.take("redis", stores.redis.url);
  keywords.take("redis_ca", stores.redis.authority);
  keywords.take("redis_cert", stores.redis.certificate);
  keywords.take("redis_key", stores.redis.key);
  if (const char* password = std::getenv("TAEL_REDIS_PASSWORD")) stores.redis.password = password;
  if (const char* password = std::getenv("TAEL_REDIS_SENTINEL_PASSWORD"))
    stores.redis.sentinel_password = password;
  std::string store = "embedded";
  keywords.take("store", store);
  stores.shares_state = store == "redis";
  if (!stores.shares_state && store != "embedded")
    fail(ErrorCode::InvalidArgument, "store takes embedded or redis, not {}", in_quotes(store));
  stores.warn = [](const std::string& message) { fmt::print(stderr, "tael: {}\n", message); };
  return stores;
}

}  // namespace tael::python
