-- Permits that arrive one at a time: the generic cell rate algorithm.
--
-- The debt is the permits that are spent and not yet earned back. After the fixed numbers
-- comes a cost and a longest wait for each waiting call.
local state = KEYS[5]
local limit, period, drains, spare, burst, spare_life = unpack(args, 1, 6)
local at, debt, largest_burst, earned_by =
  unpack(numbers(redis.call('HMGET', state, 'at', 'debt', 'burst', 'earned_by')))

local interval = period / limit
debt = math.max(debt - math.max(now - at, 0) / interval, drains * burst)

-- A larger burst may have left more debt than this pace would earn back in hours. The excess lasts
-- only until its own pace would have earned it, and until every promise has come due.
if burst < largest_burst and now >= earned_by then
  debt, largest_burst = math.min(debt, burst), burst
end

local function wait_for(cost)
  return math.min(math.max(math.ceil((debt + cost - burst) * interval), 0), 2 ^ 52)
end

-- Zero is a grant, a positive wait a promise, and a negative one a refusal.
local waits = {}
for index = 7, #args, 2 do
  local cost, max_wait = args[index], args[index + 1]
  local wait = wait_for(cost)
  if wait <= max_wait then
    debt, earned_by = debt + cost, math.max(earned_by, now + wait)
  else
    wait = -wait
  end
  waits[#waits + 1] = wait
end

-- A spare permit is charged as if it were used at the end of its life. The burst then holds
-- whenever the node does use it.
local spare_from = math.max(debt, spare_life / interval)
spare = math.max(math.min(spare, math.floor(burst - spare_from)), 0)
if spare > 0 then
  debt = spare_from + spare
end

if burst >= largest_burst then
  largest_burst, earned_by = burst, now + math.min(math.ceil(debt * interval), 2 ^ 52)
end
redis.call('HSET', state, 'at', now, 'debt', debt, 'burst', largest_burst, 'earned_by', earned_by)
expire_in(state, debt * interval)
local left = math.max(math.floor(burst - debt), 0)
return { nodes, spare, left, wait_for(left + 1), spare_life, 0, 0, unpack(waits) }
