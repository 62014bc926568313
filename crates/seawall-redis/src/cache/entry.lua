-- One entry of a cache. Times are in microseconds, and a version is the time of a lookup.
--
-- An entry keeps the version of its latest write or removal, and its bucket that of the latest
-- clearing. So the result of a load that began before any of those is not written.
--
-- A bucket that was evicted may have been cleared, so entries from before it was made are hidden.
local bucket, entry = KEYS[1], KEYS[2]
local verb, longest_load = ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local function keep_at_least(key, life)
  life = math.ceil(life / 1000)
  if redis.call('PTTL', key) < life then
    -- Redis 7.2.0 to 7.2.4 would write a round number with an exponent.
    redis.call('PEXPIRE', key, string.format('%.0f', life))
  end
end

local function remove(version)
  redis.call('HDEL', entry, 'at', 'value', 'key')
  redis.call('HSET', entry, 'version', version)
  keep_at_least(entry, longest_load)
end

local marks = redis.call('HMGET', bucket, 'cleared', 'since')
local cleared, since = tonumber(marks[1]) or 0, tonumber(marks[2])
if verb == 'clear' then
  redis.call('HSET', bucket, 'cleared', math.max(now, cleared + 1))
  return keep_at_least(bucket, longest_load)
end

local fields = redis.call('HMGET', entry, 'version', 'at', 'value', 'key')
local written = tonumber(fields[1]) or 0
local latest = math.max(written, cleared)
local next_version = math.max(now, latest + 1)

if verb == 'get' then
  local at = tonumber(fields[2]) or 0
  -- Unequal keys can have the same text. An entry with no hash of its key is taken to be this key's.
  local is_current = written > cleared and at >= (since or math.huge) and (fields[4] or ARGV[3]) == ARGV[3]
  return { next_version, math.max(now - at, 0), is_current and fields[3] }
elseif verb == 'remove' then
  return remove(next_version)
end

local key, version, life, value = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
if version <= latest or now - version >= longest_load then
  return
elseif not value then
  -- The load gave a value that cannot be stored. It still makes the older one out of date.
  return remove(version)
end
redis.call('HSET', entry, 'version', version, 'at', now, 'value', value, 'key', key)
keep_at_least(entry, life)
-- The store's clock may have been set back since the bucket was made.
redis.call('HSET', bucket, 'since', math.min(since or now, now))
-- A clearing has to be remembered for as long as any entry that it hides.
keep_at_least(bucket, life + 1000000)
