#include "engine/device_loss.h"

#include <atomic>
#include <memory>

namespace tael {
namespace {

// It is never freed, since a model in static storage may fail while the process ends.
std::atomic<const std::string*> first_loss = nullptr;
std::atomic<void (*)(const std::string&)> loss_listener = nullptr;

}  // namespace

void record_device_loss(const std::string& reason) {
  auto kept = std::make_unique<const std::string>(reason);
  const std::string* none = nullptr;
  if (!first_loss.compare_exchange_strong(none, kept.get())) return;
  const std::string& recorded = *kept.release();
  if (const auto listener = loss_listener.load()) listener(recorded);
}

std::optional<std::string> device_loss() {
  const std::string* reason = first_loss;
  return reason == nullptr ? std::nullopt : std::optional(*reason);
}

void on_device_loss(void (*listener)(const std::string& reason)) { loss_listener = listener; }

}  // namespace tael
