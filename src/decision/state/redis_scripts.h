#pragma once

#include <string_view>

// The Lua that keeps shared state. Each script runs atomically, and is safe to run twice.
//
// None of them judges an id. A script that would take one is told which holders to expect, at first
// none. If it finds others it changes nothing and returns them, and the caller applies id_rules.h.
//
// slack: kClockSlack.
// KEYS: the id's hash, the decision's hash of series, the id's hash as an event (for a decision) or
//       as a decision (for an event), which is called its twin, and a sorted set for each access.
// ARGV: the request's digest, how long to keep the id, the time, the customer, a payload, the
// holders
//       to expect, the series that this replica feeds, and six for each access: its series, the
//       times to read from and to, what to add, what to trim and for how long to keep it. An empty
//       one means that there is none.

namespace tael::decision::scripts {

constexpr std::string_view kCommon = R"(
local id, request, time, payload = KEYS[1], ARGV[1], ARGV[3], ARGV[5]
local function each_access(visit)
  for i = 4, #KEYS do visit(KEYS[i], unpack(ARGV, 6 * i - 16, 6 * i - 11)) end
end
local function member(event) return struct.pack('<d', tonumber(time)) .. event end
local function hold(...)
  redis.call('HSET', id, 'request', request, 'time', time, 'customer', ARGV[4], ...)
  redis.call('PEXPIRE', id, ARGV[2])
end
local held = redis.call('HMGET', id, 'request', 'time', 'customer', 'record', 'evidence')
local twin = redis.call('HMGET', KEYS[3], 'request', 'time', 'customer')
local found = (held[1] and held[1] .. held[2] or '') .. (twin[1] and '/' .. twin[1] .. twin[2] or '')
local holders = {'held', found, held, twin}
local may_have_it = twin[1]
-- A request that follows another on its key is recorded a moment later than it was claimed.
local function has(key, event)
  for _, other in ipairs(redis.call('ZRANGEBYSCORE', key, string.format('%d', time - slack), time)) do
    if other:sub(9, 16) == event:sub(1, 8) then return true end
  end
end
-- Redis's own clock has a say in what is old, so a replica whose clock is ahead deletes nothing.
local now = redis.call('TIME')[1] * 1000000
local function add(key, series, from, to, event, trim, keep)
  if event == '' or may_have_it and has(key, event) then return end
  redis.call('ZADD', key, time, member(event))
  redis.call('ZREMRANGEBYSCORE', key, '-inf', string.format('(%d', math.min(trim, now - keep * 1000)))
  redis.call('PEXPIRE', key, keep)
end
-- Replicas may run different versions. A series that this one does not feed is missing an event.
local function forget_unfed()
  for _, series in ipairs(ARGV[7] == '' and {} or redis.call('HKEYS', KEYS[2])) do
    if not ARGV[7]:find(' ' .. series .. ' ', 1, true) then redis.call('HDEL', KEYS[2], series) end
  end
end
)";

// Claims the id, adds the event, and stores under the id all that the features are computed from.
// The payload is 16 bytes that name the transaction, and then the snapshot.
constexpr std::string_view kClaim = R"(
if found ~= ARGV[6] or held[4] then return holders end
time = held[2] or time
if not held[1] then hold('evidence', payload:sub(17)) end
redis.call('HINCRBY', id, 'turns', redis.call('HSETNX', id, payload:sub(1, 16), ''))
forget_unfed()
local reply = {'done', held[5] or ''}
each_access(function(key, series, from, to, event, trim, keep)
  redis.call('HSETNX', KEYS[2], series, time)
  local events = from == '' and '' or redis.call('HGET', id, key)
  if not events then
    events = table.concat(redis.call('ZRANGEBYSCORE', key, from, to))
    redis.call('HSET', id, key, events)
  end
  table.insert(reply, events)
  table.insert(reply, redis.call('HGET', KEYS[2], series))
  -- For a request that comes very late: the key's newest event, as that has had older ones trimmed.
  local is_late = from ~= '' and tonumber(from) < now - keep * 1000
  table.insert(reply, is_late and redis.call('ZRANGE', key, -1, -1)[1] or '')
end)
if not held[1] then each_access(add) end
return reply
)";

// Stores an answer, unless the id has one or is another request's. It adds the event too, as the
// claim may never have arrived. A Redis that is full refuses a script only if its first write needs
// memory, so that one is not the DEL.
constexpr std::string_view kAnswer = R"(
if held[4] or held[1] and held[1] ~= request then return holders end
time = held[2] or twin[2] or time
hold()
redis.call('DEL', id)
hold('record', payload)
each_access(add)
return {'done'}
)";

// Undoes a claim once every transaction that took it has refused the request. One that has not may
// have answered while Redis was away. An event that also came by itself stays. The payload names
// the transaction.
constexpr std::string_view kRelease = R"(
if redis.call('HDEL', id, payload) == 0 or redis.call('HINCRBY', id, 'turns', -1) > 0 then
  return {'done'}
end
redis.call('DEL', id)
if twin[1] then return {'done'} end
time = held[2]
each_access(function(key, series, from, to, event) redis.call('ZREM', key, member(event)) end)
return {'done'}
)";

// Adds an event that needs no decision. The payload is the time from which a new series is
// complete, or empty for history. A claim may yet be given back, so only an answer stands for the
// event.
constexpr std::string_view kEvent = R"(
if found ~= ARGV[6] then return holders end
if not held[1] and redis.call('HEXISTS', KEYS[3], 'record') == 0 then hold() end
if payload ~= '' then
  forget_unfed()
  each_access(function(key, series) redis.call('HSETNX', KEYS[2], series, payload) end)
end
if found == '' or payload == '' then each_access(add) end
return {'done'}
)";

// Gives an event that is on record to the series that lack it. If two replicas recorded it, it
// counts at the time that Redis has.
constexpr std::string_view kRestore = R"(
local first = held[2] or twin[2]
if first and math.abs(first - time) < ARGV[2] * 1000 then time = first end
may_have_it = true
each_access(add)
return {'done'}
)";

// The rest stand alone.

// Adds the events of the first key to the second, which then lasts ARGV[1] milliseconds longer.
constexpr std::string_view kCopy = R"(
local life = redis.call('PTTL', KEYS[1])
if life < 0 then return 0 end
life = math.max(life + ARGV[1], redis.call('PTTL', KEYS[2]), 1)
redis.call('ZUNIONSTORE', KEYS[2], 2, KEYS[1], KEYS[2], 'AGGREGATE', 'MAX')
return redis.call('PEXPIRE', KEYS[2], string.format('%d', life))
)";

// Moves the time from which the series ARGV[1] is complete back to ARGV[2].
constexpr std::string_view kCompleteFrom = R"(
local since = redis.call('HGET', KEYS[1], ARGV[1])
if since and tonumber(since) <= tonumber(ARGV[2]) then return 0 end
return redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
)";

// Removes from one key all that is the customer's, and returns how many events. ARGV[2] has the ids
// of the events that stay, as 16 hexadecimal digits and a space each.
constexpr std::string_view kErase = R"(
local kind, removed = redis.call('TYPE', KEYS[1]).ok, 0
local function stays(digits) return ARGV[2]:find(digits .. ' ', 1, true) end
if kind == 'hash' and redis.call('HGET', KEYS[1], 'customer') == ARGV[1] then
  if not stays(KEYS[1]:sub(-32, -17)) then redis.call('DEL', KEYS[1]) end
elseif kind == 'zset' then
  for _, event in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
    if event:sub(17, 24) == ARGV[1]:sub(1, 8)
        and not stays(string.format(string.rep('%02x', 8), event:byte(9, 16))) then
      removed = removed + redis.call('ZREM', KEYS[1], event)
    end
  end
end
return removed
)";

}  // namespace tael::decision::scripts
