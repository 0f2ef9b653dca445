#include "decision/sources/source_pool.h"

#include <cstdlib>

#include "base/error.h"
#include "base/module.h"
#include "base/status.h"
#include "connectors/postgres.h"
#include "decision/features/wall_clock.h"

namespace tael::decision {
namespace {

using namespace std::chrono_literals;

// After so many failures in a row, a path or a query gets one call in each pause until one
// succeeds.
constexpr int kFailuresThatCutOff = 5;
constexpr Duration kPauseWhileCutOff = 2s;
constexpr size_t kMostCallsUnderWay = 4096;

// Only variables with this prefix can be named, so a folder cannot send off a server's own secrets.
constexpr std::string_view kSecretPrefix = "TAEL_SECRET_";

std::string with_secrets(std::string_view text, const Source& source, bool is_one_line = true) {
  std::string filled;
  for (size_t open = text.find("${"); open != text.npos; open = text.find("${")) {
    const size_t close = text.find('}', open);
    const std::string variable =
        fmt::format("{}{}", kSecretPrefix, text.substr(open + 2, close - open - 2));
    const char* given = std::getenv(variable.c_str());
    std::string_view secret = given != nullptr ? given : "";
    secret = secret.substr(0, secret.find_last_not_of("\r\n") + 1);
    if (secret.empty() || (is_one_line && secret.find_first_of("\r\n") != secret.npos)) {
      fail(ErrorCode::InvalidArgument,
           "the source '{}' needs the environment variable {}, which {}", source.name, variable,
           secret.empty() ? "is not set" : "must be one line");
    }
    filled.append(text.substr(0, open)).append(secret);
    text.remove_prefix(close + 1);
  }
  return filled.append(text);
}

std::unique_ptr<SourceClient> make_client(const Source& source) {
  SourceSettings settings{.url = source.url,
                          .timeout = std::chrono::microseconds(source.timeout),
                          .connections = source.connections,
                          .password = with_secrets(source.password, source),
                          .authority = source.authority,
                          .certificate = source.certificate,
                          .key = with_secrets(source.key, source, false),
                          .proxy = with_secrets(source.proxy, source)};
  for (const std::string& line : source.headers)
    settings.headers.push_back(with_secrets(line, source));
  return source.is_postgres ? load_module<Postgres>().open_source(settings)
                            : load_module<Curl>().open_source(settings);
}

// What is not JSON must not get into the cache, where it would outlast the fault and displace a
// good copy.
SourceResponse checked(SourceResponse response) {
  using Kind = SourceResponse::Kind;
  thread_local JsonDocument document;
  if (response.kind != Kind::Found || attempt([&] { parse_reply(response.text, document); }).ok())
    return response;
  // A gateway may give its page of apology with the status 200.
  if (trim(response.text).starts_with('<')) return {Kind::Failed, "it gave HTML or XML, not JSON"};
  return {Kind::Unusable, "its reply is not JSON"};
}

}  // namespace

const JsonValue& parse_reply(std::string_view text, JsonDocument& document) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  // In an array, so that a bare number is a document too.
  const JsonValue& wrapped = document.parse(fmt::format("[{}]", text));
  if (wrapped.size() != 1) fail(ErrorCode::InvalidArgument, "a reply is one value of JSON");
  return *wrapped.begin();
}

SourcePool::SourcePool(std::function<void(const std::string&)> warn) : warn_(std::move(warn)) {}

SourcePool::~SourcePool() {
  stop();
  for (auto& [definition, source] : sources_) source.client.reset();  // Its thread uses the rest.
}

void SourcePool::open(const Source& source) {
  const std::lock_guard lock(mutex_);
  if (sources_.contains(source.definition)) return;
  sources_.emplace(source.definition,
                   OpenSource{.name = source.name, .client = make_client(source)});
  if (!timer_.joinable())
    timer_ = std::jthread([this](const std::stop_token& stop) { watch_deadlines(stop); });
}

bool SourcePool::Breaker::is_cut_off() const { return failures_in_row == kFailuresThatCutOff; }

bool SourcePool::Breaker::admits_call(TimePoint now) {
  if (is_cut_off() && now < next_trial) return false;
  next_trial = now + kPauseWhileCutOff;
  return true;
}

std::string SourcePool::Breaker::judge(const Response& response) {
  const bool was_cut_off = is_cut_off();
  const bool has_failed = response.kind == Response::Kind::Failed;
  failures_in_row = has_failed ? std::min(failures_in_row + 1, kFailuresThatCutOff) : 0;
  const TimePoint now = Clock::now();
  if (is_cut_off() != was_cut_off) {
    next_trial = now + kPauseWhileCutOff;
    return was_cut_off ? fmt::format("answers again for '{}'", feature)
                       : fmt::format("is cut off for '{}' until it answers again: {}", feature,
                                     response.text);
  }
  if (response.kind <= Response::Kind::Absent || now < next_warning) return {};
  next_warning = now + 1min;
  return fmt::format("gave no value for '{}': {}", feature, response.text);
}

void SourcePool::ask(const std::vector<Question>& questions, TimePoint deadline,
                     Answered answered) {
  const auto waiter = std::make_shared<Waiter>();
  waiter->responses.assign(questions.size(), std::make_shared<Response>());
  waiter->answered = std::move(answered);
  const TimePoint now = Clock::now();
  int64_t longest_timeout = 0;
  std::unique_lock lock(mutex_);
  for (size_t i = 0; i < questions.size() && !is_stopped_ && now < deadline; ++i) {
    const Question& question = questions[i];
    const Lookup& lookup = *question.lookup;
    const auto opened = sources_.find(lookup.call->source->definition);
    if (opened == sources_.end()) continue;
    OpenSource& source = opened->second;
    if (!source.calls.contains(question.name)) {
      Breaker& breaker =
          source.breakers.try_emplace(lookup.call->text, Breaker{lookup.name}).first->second;
      if (source.calls.size() >= kMostCallsUnderWay || !breaker.admits_call(now)) {
        ++source.counts.withheld;
        continue;
      }
      source.calls[question.name] = {.began = now, .breaker = &breaker};
      source.client->call(question.request,
                          [this, &source, name = question.name](SourceResponse response) {
                            take_response(source, name, std::move(response));
                          });
    }
    Call& call = source.calls[question.name];
    call.is_cached |= lookup.cache_time > 0;
    call.waiters.emplace_back(waiter, i);
    ++waiter->lacking;
    longest_timeout = std::max(longest_timeout, lookup.call->source->timeout);
  }
  // A client that is resolving a name, or has no connection free, may pass its own timeout.
  deadline = std::min(deadline, now + std::chrono::microseconds(longest_timeout) + 50ms);
  if (waiter->lacking == 0) return answer({waiter}, lock);
  const auto place = deadlines_.emplace(deadline, waiter);
  if (place == deadlines_.begin()) has_sooner_deadline_.notify_one();
}

// It lets go of the lock.
void SourcePool::answer(const std::vector<WaiterPtr>& waiters, std::unique_lock<std::mutex>& lock) {
  std::vector<Waiter> due;
  for (const WaiterPtr& waiter : waiters) {
    if (waiter != nullptr && waiter->answered)
      due.push_back({waiter->responses, 0, std::exchange(waiter->answered, nullptr)});
  }
  lock.unlock();
  for (Waiter& waiter : due) waiter.answered(std::move(waiter.responses));
}

void SourcePool::take_response(OpenSource& source, const std::string& name, SourceResponse given) {
  const auto response =
      std::make_shared<const Response>(Response{checked(std::move(given)), wall_time()});
  std::unique_lock lock(mutex_);
  const Call call = std::move(source.calls.extract(name).mapped());
  if (call.is_cached && response->kind <= Response::Kind::Absent)
    cache_.store(name, response, response->text.size());
  source.counts.waited += Clock::now() - call.began;
  ++(response->kind == Response::Kind::Failed ? source.counts.failed : source.counts.answered);
  const std::string warning = call.breaker->judge(*response);
  std::vector<WaiterPtr> complete;
  for (const auto& [waiter, place] : call.waiters) {
    waiter->responses[place] = response;
    if (--waiter->lacking == 0) complete.push_back(waiter);
  }
  answer(complete, lock);
  if (!warning.empty()) warn_(fmt::format("the source '{}' {}", source.name, warning));
}

void SourcePool::watch_deadlines(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const auto soonest = [&] { return deadlines_.empty() ? kNever : deadlines_.begin()->first; };
    const TimePoint awaited = std::min(soonest(), Clock::now() + 1h);
    has_sooner_deadline_.wait_until(lock, stop, awaited, [&] { return soonest() < awaited; });
    std::vector<WaiterPtr> late;
    while (soonest() <= Clock::now())
      late.push_back(deadlines_.extract(deadlines_.begin()).mapped().lock());
    answer(late, lock);
  }
}

void SourcePool::stop() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  std::vector<WaiterPtr> waiters;
  for (const auto& [deadline, waiter] : deadlines_) waiters.push_back(waiter.lock());
  answer(waiters, lock);
}

ResponsePtr SourcePool::recall(const Question& question) const {
  return cache_.find(question.name).value_or(nullptr);
}

void SourcePool::count_cached(const Question& question) {
  const std::lock_guard lock(mutex_);
  ++sources_.at(question.lookup->call->source->definition).counts.cached;
}

std::map<std::string, SourcePool::Counts> SourcePool::counts() const {
  std::map<std::string, Counts> by_name;
  const std::lock_guard lock(mutex_);
  for (const auto& [definition, source] : sources_) {
    Counts& total = by_name[source.name];
    total.answered += source.counts.answered;
    total.failed += source.counts.failed;
    total.withheld += source.counts.withheld;
    total.cached += source.counts.cached;
    total.waited += source.counts.waited;
    // One that nobody asks any more is not a cause for alarm.
    for (const auto& [text, breaker] : source.breakers)
      total.is_cut_off |= breaker.is_cut_off() && Clock::now() < breaker.next_trial + 5min;
  }
  return by_name;
}

}  // namespace tael::decision
