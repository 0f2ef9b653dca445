#include "service/kafka_intake.h"

#include <algorithm>
#include <latch>

#include <pthread.h>

#include "base/module.h"
#include "base/strings.h"

namespace tael::service {
namespace {

using namespace std::chrono_literals;

// A round grows while it is quick. Its answers wait for its end, and a member that does not poll
// for long is put out of its group, so it stays small where each message waits for a source.
constexpr size_t kFewestMessagesInRound = 16;
constexpr size_t kMostMessagesInRound = 1000;
constexpr Duration kLongRound = 2s;
// A broker takes about a megabyte by default, and a dead letter that it refused would stop the
// topic.
constexpr size_t kLongestDeadLetter = 900'000;

// Then the fault is the server's, or will pass, and every other message would meet it too.
bool is_worth_another_try(const decision::Reply& reply) {
  const auto code = reply.status.code;
  return (code == Status::Unavailable && !reply.has_bad_feature) || code == Status::OverQuota ||
         code == Status::NotFound;
}

KafkaMessage dead_letter(const KafkaMessage& message, const Status& status,
                         const std::string& topic) {
  KafkaMessage letter{topic, message.key, message.value.substr(0, kLongestDeadLetter)};
  letter.headers = {{"tael-error", status.message.substr(0, 4096)},
                    {"tael-topic", message.topic},
                    {"tael-partition", std::to_string(message.partition)},
                    {"tael-offset", std::to_string(message.offset)}};
  if (message.value.size() > kLongestDeadLetter)
    letter.headers.emplace_back("tael-truncated", "true");
  return letter;
}

}  // namespace

KafkaIntake::KafkaIntake(KafkaOptions kafka, KafkaIntakeOptions options, const Access& access,
                         DecisionService& decisions)
    : kafka_(std::move(kafka)), options_(std::move(options)), decisions_(decisions) {
  const std::vector<serving::Tenant>& tenants = access.tenancy.tenants;
  const auto tenant = std::ranges::find(tenants, options_.tenant, &serving::Tenant::name);
  if (tenant == tenants.end())
    fail(ErrorCode::InvalidArgument, "--kafka-tenant: there is no tenant {}",
         in_quotes(options_.tenant));
  tenant_ = static_cast<int>(tenant - tenants.begin());

  std::vector<std::string> topics;
  for (const auto& [topic, name] : options_.requests) {
    at_place("--kafka-requests", [&, &its = name] { decisions.engine().find(its); });
    topics.push_back(topic);
  }
  for (const auto& [topic, name] : options_.events) topics.push_back(topic);
  producer_ = load_module<Kafka>().make_producer(kafka_);
  consumer_ = load_module<Kafka>().make_consumer(kafka_, options_.group, topics);
  thread_ = std::jthread([this] { consume_until_stopped(); });
}

KafkaIntake::~KafkaIntake() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  wake_.notify_one();
}

void KafkaIntake::consume_until_stopped() {
  pthread_setname_np(pthread_self(), "tael-kafka");
  for (size_t room = kFewestMessagesInRound; !stopping_;) {
    std::vector<Work> round;
    for (KafkaMessage& message : consumer_->poll(room, 100ms))
      read(round.emplace_back(Work{std::move(message)}));
    if (round.empty()) continue;
    const TimePoint began = Clock::now();
    if (!insist([&] { decide(round); }) || !insist([&] { send_results(round); })) return;
    if (Clock::now() - began > kLongRound)
      room = std::max(round.size() / 2, kFewestMessagesInRound);
    else if (round.size() == room)
      room = std::min(2 * room, kMostMessagesInRound);
    std::vector<KafkaMessage> done;
    for (Work& work : round) {
      ++(work.reply->status.ok() ? recorded_ : dead_letters_);
      done.push_back(std::move(work.message));
    }
    // The next commit covers these too, or else whoever has the partitions by then repeats them.
    if (const Status status = attempt([&] { consumer_->commit(done); }); !status.ok())
      kafka_.warn(status.message);
  }
}

// With no id of its own, a message goes by its place. Its time tells it from one that had the same
// place in a topic which has been deleted and made again.
void KafkaIntake::read(Work& work) const {
  const KafkaMessage& message = work.message;
  const Status status = attempt([&] {
    thread_local JsonDocument document;
    const JsonValue& request = document.parse(message.value);
    work.body = decision::RequestBody::read(request);
    if (request.find("id") != nullptr) return;
    work.body.id = fmt::format("{:.200}-{}-{}-{}", message.topic, message.partition, message.offset,
                               message.timestamp);
  });
  if (!status.ok()) work.reply = {status};
}

// The partitions go side by side, and each keeps its order.
void KafkaIntake::decide(std::vector<Work>& round) {
  std::map<std::pair<std::string, int32_t>, std::vector<Work*>> partitions;
  for (Work& work : round) {
    if (!work.reply) partitions[{work.message.topic, work.message.partition}].push_back(&work);
  }
  // The last reply may still be counting down when the wait ends.
  const auto unanswered = std::make_shared<std::latch>(std::ssize(partitions));
  std::vector<Status> setbacks(partitions.size());
  auto setback = setbacks.begin();
  for (const auto& [place, works] : partitions) {
    const bool are_events = options_.events.contains(place.first);
    std::vector<decision::RequestBody> bodies;
    for (const Work* work : works) bodies.push_back(work->body);
    const auto take = [&its = works, &problem = *setback++, unanswered](
                          const Status& status, std::vector<DecisionService::BatchItem> items) {
      problem = status;
      for (size_t i = 0; i < items.size(); ++i) {
        if (!is_worth_another_try(items[i].reply)) {
          its[i]->reply = std::move(items[i].reply);
          continue;
        }
        problem = items[i].reply.status;
        // Its own deadline has been missed, and one that can never be met would stop the topic.
        its[i]->body.deadline.reset();
      }
      unanswered->count_down();
    };
    decisions_.take_each((are_events ? options_.events : options_.requests).at(place.first),
                         are_events, {.tenant = tenant_, .received = Clock::now()},
                         std::move(bodies), partitions.size(), take);
  }
  unanswered->wait();
  for (const Status& status : setbacks) {
    if (!status.ok()) throw Error(ErrorCode::Unavailable, status.message);
  }
}

void KafkaIntake::send_results(const std::vector<Work>& round) {
  std::vector<KafkaMessage> results;
  for (const auto& [message, body, reply] : round) {
    if (!reply->status.ok())
      results.push_back(dead_letter(message, reply->status, options_.dead_letters));
    else if (!options_.answers.empty() && options_.requests.contains(message.topic))
      results.push_back(
          {options_.answers, message.key.empty() ? body.id : message.key, reply->answer});
  }
  if (producer_ == nullptr) producer_ = load_module<Kafka>().make_producer(kafka_);
  // One that has failed may have done so for good.
  std::unique_ptr<KafkaProducer> producer = std::move(producer_);
  producer->send(results);
  producer_ = std::move(producer);
}

bool KafkaIntake::insist(FunctionRef<void()> step) {
  for (auto pause = 20ms;; pause = std::min(2 * pause, 1000ms)) {
    const Status status = attempt(step);
    if (is_stalled_.exchange(!status.ok()) == status.ok()) {
      kafka_.warn(status.ok()
                      ? "Kafka's messages are taken again"
                      : "Kafka's messages wait, and will be tried again: " + status.message);
    }
    if (status.ok()) return true;
    std::unique_lock lock(mutex_);
    if (wake_.wait_for(lock, pause, [&] { return stopping_.load(); })) return false;
  }
}

void KafkaIntake::expose(Exposition& out) const {
  constexpr const char* kMessages = "Messages from Kafka, by what became of them";
  out.counter("tael_kafka_messages_total", kMessages, {{"result", "recorded"}}, recorded_);
  out.counter("tael_kafka_messages_total", kMessages, {{"result", "dead_letter"}}, dead_letters_);
  out.gauge("tael_kafka_stalled", "1 while messages wait for something that is away", {},
            is_stalled_);
}

}  // namespace tael::service
