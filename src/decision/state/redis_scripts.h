#pragma once

#include <string_view>

// The Lua that keeps shared state. Each runs atomically, and is safe to run twice.
//
// slack: kClockSlack.
// KEYS: the id's hash, the decision's hash of series, the id's hash as an event (for a decision) or
//       as a decision (for an event), and a sorted set for each access.
//
// ARGV: the request's digest, how long to keep the id, the time, the customer, a payload, and five
//       for each access: its series, where to read from, what to add, what to trim and for how long
//       to keep it. An empty one means that there is none.

namespace tael::decision::scripts {

constexpr std::string_view kCommon = R"(
local id, request, time, payload = KEYS[1], ARGV[1], ARGV[3], ARGV[5]
local function each_touch(visit)
  for i = 4, #KEYS do visit(KEYS[i], unpack(ARGV, 5 * i - 14, 5 * i - 10)) end
end
local function member(event) return struct.pack('<d', tonumber(time)) .. event end
local function hold(...)
  redis.call('HSET', id, 'request', request, 'time', time, 'customer', ARGV[4], ...)
  redis.call('PEXPIRE', id, ARGV[2])
end
local held = redis.call('HMGET', id, 'request', 'record', 'evidence', 'time')
if held[1] and held[1] ~= request then return {'conflict'} end
if held[2] then return {'answered', held[2]} end
time = held[4] or time
-- An event may have fewer inputs than the decision that it is, so those need not be equal.
local twin = redis.call('HMGET', KEYS[3], 'time', 'request', 'customer')
if twin[1] and not held[1] and twin[2] ~= request and twin[3] ~= ARGV[4]
    and twin[3] ~= '' and ARGV[4] ~= '' then
  return {'conflict'}
end
local function has_twin(key, event)
  for _, other in ipairs(twin[1] and redis.call('ZRANGEBYSCORE', key, time, time) or {}) do
    if other:sub(9, 16) == event:sub(1, 8) then return true end
  end
end
local function add(key, series, from, event, trim, keep)
  if event == '' or has_twin(key, event) then return end
  redis.call('ZADD', key, time, member(event))
  redis.call('ZREMRANGEBYSCORE', key, '-inf', '(' .. trim)
  redis.call('PEXPIRE', key, keep)
end
)";

// Claims the id, adds the event, and stores under the id all that the features are computed from.
// The payload is 16 bytes that name the transaction, and then the snapshot.
constexpr std::string_view kClaim = R"(
if twin[1] and not held[1] and twin[1] ~= time then return {'other time', twin[1]} end
if not held[1] then hold('evidence', payload:sub(17)) end
redis.call('HINCRBY', id, 'turns', redis.call('HSETNX', id, payload:sub(1, 16), ''))
local reply = {held[1] and 'resumed' or 'new', held[3] or ''}
each_touch(function(key, series, from)
  redis.call('HSETNX', KEYS[2], series, time)
  local events = from == '' and '' or redis.call('HGET', id, key)
  if not events then
    events = table.concat(redis.call('ZRANGEBYSCORE', key, from, string.format('%d', time + slack)))
    redis.call('HSET', id, key, events)
  end
  table.insert(reply, events)
  table.insert(reply, redis.call('HGET', KEYS[2], series))
end)
if not held[1] then each_touch(add) end
return reply
)";

// Stores the first answer. It adds the event too, as the claim may never have arrived.
constexpr std::string_view kAnswer = R"(
redis.call('DEL', id)
hold('record', payload)
each_touch(add)
return {'new'}
)";

// Undoes a claim once every transaction that took it has refused the request. One that has not may
// have answered while Redis was away. An event that also came by itself stays. The payload names
// the transaction.
constexpr std::string_view kRelease = R"(
if redis.call('HDEL', id, payload) == 0 or redis.call('HINCRBY', id, 'turns', -1) > 0 then
  return {'new'}
end
redis.call('DEL', id)
if twin[1] then return {'new'} end
each_touch(function(key, series, from, event) redis.call('ZREM', key, member(event)) end)
return {'new'}
)";

// Adds an event that needs no decision. The payload is the time from which a new series is
// complete, or empty for history. A claim may yet be given back, so only an answer stands for the
// event.
constexpr std::string_view kEvent = R"(
local known = held[4] or twin[1]
time = known or time
if not held[1] and redis.call('HEXISTS', KEYS[3], 'record') == 0 then hold() end
if payload ~= '' then
  each_touch(function(key, series) redis.call('HSETNX', KEYS[2], series, payload) end)
end
if not known or payload == '' then each_touch(add) end
return {known and 'answered' or 'new'}
)";

// Stands alone. Removes from one key all that is the customer's, and returns how many events.
constexpr std::string_view kErase = R"(
local kind, removed = redis.call('TYPE', KEYS[1]).ok, 0
if kind == 'hash' and redis.call('HGET', KEYS[1], 'customer') == ARGV[1] then
  redis.call('DEL', KEYS[1])
elseif kind == 'zset' then
  for _, event in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
    if event:sub(17, 24) == ARGV[1]:sub(1, 8) then
      removed = removed + redis.call('ZREM', KEYS[1], event)
    end
  end
end
return removed
)";

}  // namespace tael::decision::scripts
