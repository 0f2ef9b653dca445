#include "decision/state/redis_pipeline.h"

#include <algorithm>
#include <array>

#include <hiredis/hiredis.h>

namespace tael::decision {
namespace {

// A transaction's words are this, its key, the length of its first command, and then both commands.
constexpr std::string_view kTransaction = "MULTI";
constexpr size_t kWordsBeforeCommands = 3;

void append_command(std::span<const std::string> command, std::string& bytes) {
  std::vector<const char*> words(command.size());
  std::vector<size_t> lengths(command.size());
  std::ranges::transform(command, words.begin(), [](const auto& word) { return word.data(); });
  std::ranges::transform(command, lengths.begin(), [](const auto& word) { return word.size(); });
  char* formatted = nullptr;
  const auto length = redisFormatCommandArgv(&formatted, static_cast<int>(words.size()),
                                             words.data(), lengths.data());
  if (length < 0) throw std::bad_alloc();
  bytes.append(formatted, length);
  redisFreeCommand(formatted);
}

// Redis may refuse a command as it queues it, or as it runs it. The first refusal has the cause.
RedisReply reply_of_transaction(FunctionRef<RedisReply()> next) {
  std::array replies{next(), next(), next(), next()};
  for (const std::span<RedisReply> some :
       {std::span<RedisReply>(replies), std::span<RedisReply>(replies.back().elements)}) {
    const auto refusal = std::ranges::find(some, RedisReply::Kind::Error, &RedisReply::kind);
    if (refusal != some.end()) return std::move(*refusal);
  }
  return std::move(replies.back());
}

}  // namespace

RedisCommand in_transaction(RedisCommand first, RedisCommand second) {
  RedisCommand words{std::string(kTransaction), first.at(1), std::to_string(first.size())};
  words.reserve(words.size() + first.size() + second.size());
  std::ranges::move(first, std::back_inserter(words));
  std::ranges::move(second, std::back_inserter(words));
  return words;
}

void RedisPipeline::add(const RedisCommand& command) {
  is_transaction_.push_back(command[0] == kTransaction);
  if (!is_transaction_.back()) return append_command(command, bytes_);
  const std::span<const std::string> both = std::span(command).subspan(kWordsBeforeCommands);
  const size_t first_size = std::stoul(command[kWordsBeforeCommands - 1]);
  append_command(RedisCommand{"MULTI"}, bytes_);
  append_command(both.first(first_size), bytes_);
  append_command(both.subspan(first_size), bytes_);
  append_command(RedisCommand{"EXEC"}, bytes_);
}

void RedisPipeline::add(const RedisPipeline& others) {
  bytes_ += others.bytes_;
  std::ranges::copy(others.is_transaction_, std::back_inserter(is_transaction_));
}

std::vector<RedisReply> RedisPipeline::collect(FunctionRef<RedisReply()> next) const {
  std::vector<RedisReply> replies;
  replies.reserve(size());
  for (const bool is_transaction : is_transaction_)
    replies.push_back(is_transaction ? reply_of_transaction(next) : next());
  return replies;
}

}  // namespace tael::decision
