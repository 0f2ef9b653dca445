#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "service/decision_service.h"
#include "service/kafka_options.h"

namespace tael::service {

// Takes requests and events from Kafka's topics, on a thread of its own. It works in rounds: it
// takes some messages, has them recorded, sends their answers and the bad ones' dead letters, and
// only then commits their offsets. After a crash or a rebalance a round comes again, and since each
// message has an id, its decision is repeated and not made twice.
class KafkaIntake {
 public:
  // `decisions` must outlive it. Throws InvalidArgument for settings that cannot work.
  KafkaIntake(KafkaOptions kafka, KafkaIntakeOptions options, const Access& access,
              DecisionService& decisions);
  // Finishes its round, unless that is waiting for something that is away.
  ~KafkaIntake();

  void expose(Exposition& out) const;

 private:
  // A message, and what has become of it.
  struct Work {
    KafkaMessage message;
    decision::RequestBody body;
    std::optional<decision::Reply> reply;  // Empty until it has one that is final.
  };

  void consume_until_stopped();
  void read(Work& work) const;
  // Throws if any of them should be tried again.
  void decide(std::vector<Work>& round);
  void send_results(const std::vector<Work>& round);
  // Tries the step until it goes well, and returns false if the server stops first.
  bool insist(FunctionRef<void()> step);

  const KafkaOptions kafka_;
  const KafkaIntakeOptions options_;
  DecisionService& decisions_;
  int tenant_ = 0;
  std::unique_ptr<KafkaProducer> producer_;
  std::unique_ptr<KafkaConsumer> consumer_;

  std::atomic<uint64_t> recorded_ = 0;
  std::atomic<uint64_t> dead_letters_ = 0;
  std::atomic<bool> is_stalled_ = false;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace tael::service
