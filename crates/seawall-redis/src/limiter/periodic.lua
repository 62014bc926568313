-- Permits in periods, which start at whole multiples of their length on the store's clock.
--
-- A node says how many of the period's permits it holds or has used, and the store corrects its
-- count to that. So one rule covers permits given back, a reply that was lost, calls made while the
-- store was out of reach, and a store that has lost its data.
--
-- After the fixed numbers comes a cost and a longest wait for each waiting call.
local state, holders, cuts = KEYS[3], KEYS[4], KEYS[6]
local limit, period, drains, spare, held, held_until, most_held = unpack(args, 1, 7)
local ends, length, used, owed, is_drained, kept_until =
  unpack(numbers(redis.call('HMGET', state, 'ends', 'length', 'used', 'owed', 'drained', 'kept_until')))

local function cut_fields()
  return string.format('%.0f:ends', length), string.format('%.0f:used', length)
end

local boundary = now - math.fmod(now, period) + period
if now >= ends then
  owed = math.max(owed - math.floor((now - ends) / period) * limit, 0)
  used = math.min(owed, limit)
  ends, length, owed, is_drained = boundary, period, owed - used, 0
  redis.call('UNLINK', holders)
  -- A period that was cut short goes on with its count, so that a cut never refills it.
  local cut_ends, cut_used = unpack(numbers(redis.call('HMGET', cuts, cut_fields())))
  used, kept_until = used + (cut_ends == ends and cut_used or 0), 0
elseif ends - now > length then
  -- The store's clock has been set back.
  ends, length = boundary, period
end

local counted = tonumber(redis.call('HGET', holders, node)) or 0
if held_until ~= ends then
  held = counted
end
used = math.max(used + held - counted, 0)
is_drained = math.max(is_drained, drains)

-- A period that no living node has asked for is cut short, unless promises were made on its
-- timetable. It runs for one more of this node's periods, which outlasts the leases.
if period >= length then
  kept_until = math.max(kept_until, now + lease)
elseif now >= kept_until and owed == 0 and ends > boundary + period then
  local ends_field, used_field = cut_fields()
  redis.call('HSET', cuts, ends_field, ends, used_field, is_drained == 1 and 2 ^ 32 or used)
  expire_in(cuts, math.max(ends - now, redis.call('PTTL', cuts) * 1000))
  ends, length = boundary + period, 2 * period
end

-- Other settings may have begun a shorter period, which has only its part of this node's limit.
local allowed = length < period and math.floor(limit * length / period) or limit
local left = is_drained == 1 and 0 or math.max(math.min(allowed - used, most_held - held), 0)
local function wait_for(cost)
  return math.min(ends - now + (math.ceil((owed + cost - left) / limit) - 1) * period, 2 ^ 52)
end
local function take(permits)
  left, used, held = left - permits, used + permits, held + permits
end

-- Zero is a grant, a positive wait a promise, and a negative one a refusal.
local waits = {}
for index = 8, #args, 2 do
  local cost, max_wait = args[index], args[index + 1]
  local wait = cost > left and wait_for(cost) or 0
  if wait == 0 then
    take(cost)
  elseif wait <= max_wait then
    left, used, owed = 0, used + left, owed + cost - left
  else
    wait = -wait
  end
  waits[#waits + 1] = wait
end

-- Batches shrink as the period runs out, so that few permits are stranded on the wrong node.
spare = math.min(spare, math.floor(left / 3))
take(spare)

redis.call('HSET', state, 'ends', ends, 'length', length, 'used', used, 'owed', owed, 'drained', is_drained,
  'kept_until', kept_until)
expire_in(state, ends - now + math.ceil(owed / limit) * period)
if held ~= counted then
  redis.call('HSET', holders, node, held)
  expire_in(holders, ends - now)
end
return { nodes, spare, left, wait_for(left + 1), ends - now, ends, held, unpack(waits) }
