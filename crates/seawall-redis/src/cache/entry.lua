-- One entry of a cache. Times are in microseconds, and a version is the time of a lookup.
--
-- An entry keeps the version of its latest write or removal, and its bucket that of the latest
-- clearing. So the result of a load that began before any of those is not written.
local bucket, entry = KEYS[1], KEYS[2]
local verb, longest_load = ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local function keep_at_least(key, life)
  life = math.ceil(life / 1000)
  if redis.call('PTTL', key) < life then
    redis.call('PEXPIRE', key, life)
  end
end

local cleared = tonumber(redis.call('HGET', bucket, 'cleared')) or 0
if verb == 'clear' then
  redis.call('HSET', bucket, 'cleared', math.max(now, cleared + 1))
  return keep_at_least(bucket, longest_load)
end

local fields = redis.call('HMGET', entry, 'version', 'at', 'value')
local written = tonumber(fields[1]) or 0
local latest = math.max(written, cleared)
local next_version = math.max(now, latest + 1)

if verb == 'get' then
  local age = math.max(now - (tonumber(fields[2]) or 0), 0)
  return { next_version, age, written > cleared and fields[3] }
elseif verb == 'remove' then
  redis.call('HDEL', entry, 'at', 'value')
  redis.call('HSET', entry, 'version', next_version)
  return keep_at_least(entry, longest_load)
end

local version, life = tonumber(ARGV[3]), tonumber(ARGV[4])
if version > latest and now - version < longest_load then
  redis.call('HSET', entry, 'version', version, 'at', now, 'value', ARGV[5])
  keep_at_least(entry, life)
  -- A clearing has to be remembered for as long as any entry that it hides.
  redis.call('HSET', bucket, 'cleared', cleared)
  keep_at_least(bucket, life + 1000000)
end
