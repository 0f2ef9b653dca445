#include "decision/state/redis.h"

#include <algorithm>
#include <list>

#include <boost/crc.hpp>
#include <openssl/sha.h>

#include "base/error.h"
#include "base/hex.h"
#include "base/status.h"
#include "decision/state/redis_node.h"

namespace tael::decision {
namespace {

constexpr int kSlots = 16384;

// A key's slot is that of the text in its first braces, if there is any.
int slot_of(std::string_view key) {
  const size_t open = key.find('{');
  const size_t close = key.find('}', open);
  if (close != key.npos && close > open + 1) key = key.substr(open + 1, close - open - 1);
  boost::crc_xmodem_t crc;
  crc.process_bytes(key.data(), key.size());
  return crc.checksum() % kSlots;
}

std::string tag_of_slot(int slot) {
  static const std::vector<int> kNumbers = [] {
    std::vector<int> numbers(kSlots);
    for (int number = 1, left = kSlots; left > 0; ++number) {
      int& first = numbers[slot_of(std::to_string(number))];
      if (first != 0) continue;
      first = number;
      --left;
    }
    return numbers;
  }();
  return fmt::format("{{{}}}", kNumbers[slot]);
}

std::string_view key_of_command(const RedisCommand& command) {
  const size_t place = command[0].starts_with("EVAL") ? 3 : 1;
  return place < command.size() ? command[place] : std::string_view();
}

TimePoint within_a_second(TimePoint deadline) {
  return deadline == kNever ? Clock::now() + std::chrono::seconds(1) : deadline;
}

// The text of each RedisScript, by its digest.
struct KnownScripts {
  static KnownScripts& all() {
    static KnownScripts scripts;
    return scripts;
  }

  std::mutex mutex;
  std::map<std::string, std::string> texts;
};

}  // namespace

RedisScript::RedisScript(std::string text) {
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
       reinterpret_cast<unsigned char*>(digest.data()));
  digest_ = to_hex(digest);
  const std::lock_guard lock(KnownScripts::all().mutex);
  KnownScripts::all().texts[digest_] = std::move(text);
}

RedisCommand RedisScript::command(std::span<const std::string> keys, RedisCommand arguments) const {
  RedisCommand words{"EVALSHA", digest_, std::to_string(keys.size())};
  words.reserve(words.size() + keys.size() + arguments.size());
  words.insert(words.end(), keys.begin(), keys.end());
  std::ranges::move(arguments, std::back_inserter(words));
  return words;
}

// Which primary has which keys.
struct Redis::Layout {
  std::vector<RedisNode*> owners;  // By slot, or just one. Null for a slot that nobody serves.

  RedisNode* owner_of(std::string_view key) const {
    return owners[owners.size() == 1 ? 0 : slot_of(key)];
  }
};

// Takes some commands to their shards, and on to wherever those refer them.
class Redis::Call {
 public:
  Call(Redis& redis, std::span<const RedisCommand> commands, std::string_view tag,
       TimePoint deadline)
      : redis_(redis), deadline_(within_a_second(deadline)), replies_(commands.size()) {
    for (size_t i = 0; i < commands.size(); ++i)
      errands_.push_back({i, &commands[i], tag.empty() ? key_of_command(commands[i]) : tag});
  }

  std::vector<RedisReply> run() && {
    constexpr int kMostRounds = 8;
    if (!errands_.empty() && redis_.layout() == nullptr) redis_.refresh(deadline_);
    for (int round = 0; !errands_.empty(); ++round) {
      if (round == kMostRounds)
        fail(ErrorCode::Unavailable, "Redis at {}: its nodes disagree on a slot", redis_.name());
      run_round();
    }
    return std::move(replies_);
  }

 private:
  struct Errand {
    size_t index = 0;
    const RedisCommand* command = nullptr;
    std::string_view key;
    RedisNode* referred_to = nullptr;
    bool must_ask = false;  // Its slot is on its way to that node.
  };

  void run_round() {
    const std::shared_ptr<const Layout> layout = redis_.layout();
    std::map<RedisNode*, std::vector<Errand>> by_node;
    for (const Errand& errand : std::exchange(errands_, {}))
      by_node[errand.referred_to ? errand.referred_to : layout->owner_of(errand.key)].push_back(
          errand);
    if (const auto unserved = by_node.extract(nullptr))
      go_round(nullptr, unserved.mapped(),
               fmt::format("Redis at {}: a slot has no primary", redis_.name()));

    // A thread that waits for several nodes must not send for others, as one node that hangs would
    // then hold up the batches of all. Nor may a long call hold up short ones.
    constexpr size_t kMostCommandsToBatch = 16;
    if (by_node.size() == 1 && by_node.begin()->second.size() <= kMostCommandsToBatch) {
      const auto& only = *by_node.begin();
      return take_replies(*only.first, only.second, [&] {
        return only.first->call_in_batch(pipeline_of(only.second), deadline_);
      });
    }
    std::list<RedisNode::Exchange> exchanges;
    for (const auto& [node, errands] : by_node)
      exchanges.emplace_back(*node, pipeline_of(errands), deadline_);
    for (auto exchange = exchanges.begin(); const auto& [node, errands] : by_node)
      take_replies(*node, errands, [&] { return exchange++->replies(); });
  }

  static RedisPipeline pipeline_of(std::span<const Errand> errands) {
    RedisPipeline commands;
    for (const Errand& errand : errands) {
      if (errand.must_ask) commands.add(RedisCommand{"ASKING"});
      commands.add(*errand.command);
    }
    return commands;
  }

  void take_replies(const RedisNode& node, std::span<const Errand> errands,
                    FunctionRef<std::vector<RedisReply>()> wait) {
    std::vector<RedisReply> replies;
    if (const Status status = attempt([&] { replies = wait(); }); !status.ok())
      return go_round(&node, errands, status.message);
    for (auto reply = replies.begin(); const Errand& errand : errands) {
      if (errand.must_ask) ++reply;
      take_reply(node, errand, std::move(*reply++));
    }
  }

  // A node has failed. Its commands go to the one that has replaced it, if there is one by now.
  void go_round(const RedisNode* failed, std::span<const Errand> errands,
                const std::string& problem) {
    redis_.try_refresh(deadline_);
    for (const Errand& errand : errands) {
      if (errand.referred_to != nullptr || redis_.layout()->owner_of(errand.key) == failed)
        throw Error(ErrorCode::Unavailable, problem);
      errands_.push_back(errand);
    }
  }

  void take_reply(const RedisNode& node, Errand errand, RedisReply reply) {
    const auto is = [&](std::string_view error) {
      return reply.kind == RedisReply::Kind::Error && reply.text.starts_with(error);
    };
    if (is("MOVED ") || is("ASK ")) {
      const size_t space = reply.text.rfind(' ');
      const size_t colon = reply.text.rfind(':');
      const std::string host = reply.text.substr(space + 1, colon - space - 1);
      errand.referred_to =
          &redis_.node_at(host.empty() ? node.host() : host, std::atoi(&reply.text[colon + 1]));
      errand.must_ask = is("ASK ");
      if (!errand.must_ask) redis_.try_refresh(deadline_);
    } else if (!is("NOSCRIPT") || !spell_out(errand)) {
      replies_[errand.index] = std::move(reply);
      return;
    }
    errands_.push_back(errand);
  }

  bool spell_out(Errand& errand) {
    RedisCommand& whole = spelt_out_.emplace_back(*errand.command);
    const auto script = std::ranges::find(whole, "EVALSHA");
    if (script == whole.end()) return false;
    const std::lock_guard lock(KnownScripts::all().mutex);
    script[0] = "EVAL";
    script[1] = KnownScripts::all().texts.at(script[1]);
    errand.command = &whole;
    return true;
  }

  Redis& redis_;
  const TimePoint deadline_;
  std::vector<Errand> errands_;
  std::vector<RedisReply> replies_;
  std::list<RedisCommand> spelt_out_;
};

Redis::Redis(const RedisOptions& options) : address_(std::make_unique<RedisAddress>(options)) {
  const bool has_sentinels = !address_->primary.empty();
  for (const auto& [host, port] : address_->hosts)
    guides_.push_back(&node_at(host, port, has_sentinels));
  // If it is a node of a Cluster, it will soon refer a command to another.
  if (!has_sentinels) layout_ = std::make_shared<Layout>(Layout{{guides_[0]}});
}

Redis::~Redis() = default;

const std::string& Redis::name() const { return address_->name; }

const std::string& Redis::address() const { return address_->without_password; }

RedisNode& Redis::node_at(const std::string& host, int port, bool is_sentinel) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<RedisNode>& node = nodes_[fmt::format("{} {}", host, port)];
  if (node == nullptr) node = std::make_unique<RedisNode>(*address_, host, port, is_sentinel);
  return *node;
}

std::shared_ptr<const Redis::Layout> Redis::layout() {
  const std::lock_guard lock(mutex_);
  return layout_;
}

Redis::Layout Redis::ask_sentinel(RedisNode& sentinel, TimePoint deadline) {
  const RedisReply reply =
      sentinel.call({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", address_->primary}, deadline);
  check(reply);
  if (reply.elements.size() != 2) {
    fail(ErrorCode::Unavailable, "the sentinel at {} knows no primary called '{}'", sentinel.name(),
         address_->primary);
  }
  return {{&node_at(reply.elements[0].text, std::atoi(reply.elements[1].text.c_str()))}};
}

Redis::Layout Redis::ask_server(RedisNode& server, TimePoint deadline) {
  const RedisReply reply = server.call({"CLUSTER", "SLOTS"}, deadline);
  if (reply.kind == RedisReply::Kind::Error) {
    if (!reply.text.starts_with("ERR") && !reply.text.starts_with("NOPERM")) check(reply);
    return {{&server}};
  }
  Layout layout{std::vector<RedisNode*>(kSlots)};
  for (const RedisReply& range : reply.elements) {
    const std::vector<RedisReply>& parts = range.elements;
    const int64_t first = parts.at(0).integer;
    const int64_t last = parts.at(1).integer;
    check_model(0 <= first && first <= last && last < kSlots, "Redis names a slot that cannot be");
    // The primary comes first, and then its standbys.
    for (size_t i = 2; i < parts.size(); ++i) {
      const std::string& host = parts[i].elements.at(0).text;
      RedisNode* node = &node_at(host.empty() ? server.host() : host,
                                 static_cast<int>(parts[i].elements.at(1).integer));
      if (i == 2) std::fill(layout.owners.begin() + first, layout.owners.begin() + last + 1, node);
      const std::lock_guard lock(mutex_);
      if (std::ranges::count(guides_, node) == 0) guides_.push_back(node);
    }
  }
  return layout;
}

void Redis::refresh(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  if (is_lone_) return;
  refreshed_ = Clock::now();
  const std::vector<RedisNode*> guides = guides_;
  lock.unlock();
  Status status;
  for (RedisNode* guide : guides) {
    // One that hangs must leave the others some time.
    const TimePoint now = Clock::now();
    const TimePoint give_up = guide == guides.back() ? deadline : now + (deadline - now) / 2;
    Layout found;
    status = attempt([&] {
      found =
          address_->primary.empty() ? ask_server(*guide, give_up) : ask_sentinel(*guide, give_up);
    });
    const std::lock_guard brief(mutex_);
    if (status.ok()) {
      is_lone_ = guides_.size() == 1 && found.owners == guides_;
      layout_ = std::make_shared<Layout>(std::move(found));
      return;
    }
    std::erase(guides_, guide);
    guides_.push_back(guide);
  }
  throw Error(ErrorCode::Unavailable, status.message);
}

void Redis::try_refresh(TimePoint deadline) {
  const TimePoint now = Clock::now();
  {
    const std::lock_guard lock(mutex_);
    if (now - refreshed_ < std::chrono::milliseconds(100)) return;
  }
  // A call that has used its time up still takes a moment, so that the next need not fail too.
  const TimePoint give_up =
      now + std::max<Duration>((deadline - now) / 2, std::chrono::milliseconds(2));
  attempt([&] { refresh(give_up); });
}

std::vector<Redis::Shard> Redis::shards(TimePoint deadline) {
  const Status status = attempt([&] { refresh(within_a_second(deadline)); });
  const std::shared_ptr<const Layout> known = layout();
  // The primary may well be in order while its sentinels are not.
  if (!status.ok() && (known == nullptr || address_->primary.empty()))
    throw Error(ErrorCode::Unavailable, status.message);
  if (known->owners.size() == 1) return {{"{all}"}};
  std::vector<Shard> shards;
  std::map<RedisNode*, size_t> places;
  for (int first = 0, end = 0; first < kSlots; first = end) {
    RedisNode* owner = known->owners[first];
    while (end < kSlots && known->owners[end] == owner) ++end;
    if (owner == nullptr)
      fail(ErrorCode::Unavailable, "Redis at {}: a slot has no primary", name());
    const auto [place, is_new] = places.try_emplace(owner, shards.size());
    if (is_new) shards.push_back({tag_of_slot(first)});
    shards[place->second].slots += fmt::format("{}-{} ", first, end - 1);
  }
  return shards;
}

std::vector<RedisReply> Redis::call(std::span<const RedisCommand> commands, TimePoint deadline) {
  return Call(*this, commands, {}, deadline).run();
}

std::vector<RedisReply> Redis::call_on(const Shard& shard, std::span<const RedisCommand> commands,
                                       TimePoint deadline) {
  return Call(*this, commands, shard.tag, deadline).run();
}

void Redis::check(const RedisReply& reply) const {
  if (reply.kind == RedisReply::Kind::Error)
    fail(ErrorCode::Unavailable, "Redis at {}: {}", name(), reply.text);
}

std::vector<RedisReply> Redis::call_all(std::span<const RedisCommand> commands,
                                        TimePoint deadline) {
  std::vector<RedisReply> replies = call(commands, deadline);
  for (const RedisReply& reply : replies) check(reply);
  return replies;
}

RedisReply Redis::call_one(const RedisCommand& command, TimePoint deadline) {
  return std::move(call_all(std::span(&command, 1), deadline)[0]);
}

}  // namespace tael::decision
