#include "decision/engine/stores.h"

#include "base/error.h"

namespace tael::decision {

Stores::Stores(StoreOptions options, bool decides)
    : options_(std::move(options)),
      vault_(options_.state.key_file),
      redis_(options_.redis.url.empty() ? nullptr : std::make_unique<Redis>(options_.redis)),
      lookups_(redis_.get()) {
  const bool has_folder = !options_.state.path.empty();
  if (is_shared() && redis_ == nullptr)
    fail(ErrorCode::InvalidArgument, "--store redis needs --redis URL");
  if (is_shared() && decides && !has_folder)
    fail(ErrorCode::InvalidArgument,
         "--store redis needs --state, as each replica keeps its own log");
  if (has_folder) {
    folder_.emplace(options_.state, StateFolder::Use::Create);
    if (decides) lock_ = folder_->lock_for_deciding();
    embedded_ = std::make_unique<EmbeddedStore>(*folder_, decides);
  }
  if (is_shared()) {
    auto shared =
        std::make_unique<RedisStore>(*redis_, vault(), embedded_.get(),
                                     [this](std::string_view problem) { note_redis(problem); });
    for (const std::string& risk : shared->risks())
      warn(fmt::format("Redis at {}: {}", redis_->name(), risk));
    other_ = std::move(shared);
  } else if (!has_folder) {
    other_ = make_memory_store();
  }
  store_ = other_ != nullptr ? other_.get() : embedded_.get();
}

void Stores::note_redis(std::string_view problem) {
  const bool fails = !problem.empty();
  if (fails) ++redis_failures_;
  if (is_redis_failing_ == fails || is_redis_failing_.exchange(fails) == fails) return;
  warn(fails ? std::string(problem) : fmt::format("Redis at {} answers again", redis_->name()));
}

}  // namespace tael::decision
