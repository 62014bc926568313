-- The start of every script: the store's time, and who is in the fleet. Times are in microseconds.
--
-- KEYS: the nodes by the end of their leases; the number of each one's latest message; the script's.
-- ARGV: the node; the number of this message; its lease, or 0 as it leaves; the script's numbers.
local node, serial, lease = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local function numbers(values, first)
  local all = {}
  for index = first or 1, #values do
    all[#all + 1] = tonumber(values[index]) or 0
  end
  return all
end

local function expire_in(key, life)
  redis.call('PEXPIRE', key, string.format('%.0f', math.min(life / 1000, 1e14) + 1000))
end

-- Each message replaces all that is known of its node, so a delayed one must not undo a later one.
if serial <= (tonumber(redis.call('HGET', KEYS[2], node)) or 0) then
  return redis.error_reply('ERR a later message from this node came first')
end
redis.call('HSET', KEYS[2], node, ARGV[2])
local has_joined = redis.call('ZADD', KEYS[1], now + lease, node) == 1
local gone = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, 100)
if #gone > 0 then
  redis.call('ZREM', KEYS[1], unpack(gone))
  redis.call('HDEL', KEYS[2], unpack(gone))
end
local nodes = math.max(redis.call('ZCARD', KEYS[1]), 1)

-- Nodes may have leases of different lengths, and their keys have to outlast the longest.
local fleet_life = (tonumber(redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]) or now) - now
expire_in(KEYS[1], fleet_life)
expire_in(KEYS[2], fleet_life)

local args = numbers(ARGV, 4)

