-- Slots that nodes hold for as long as they renew their leases.
--
-- A node says how many it holds, and the store corrects its count to that. So one rule covers slots
-- given back, a reply that was lost, and a store that has lost its data.
local holders, line, wanted = KEYS[3], KEYS[4], KEYS[5]
local limit, held, needed, most_held, waits = unpack(args)

-- The first node of a fleet clears what an earlier fleet left. A node that is leaving is not
-- counted, so for it a count of 1 means another node.
if has_joined and lease > 0 and nodes == 1 then
  redis.call('UNLINK', holders, line)
end

local total = tonumber(redis.call('HGET', holders, 'total')) or 0
local function forget(holder)
  total = total - (tonumber(redis.call('HGET', holders, holder)) or 0)
  redis.call('HDEL', holders, holder)
end
for _, holder in ipairs(gone) do
  forget(holder)
  redis.call('ZREM', line, holder)
end
forget(node)
total = total + held

-- A slot is left for each node that has waited longer, unless this one is below its even share.
local free = math.max(math.min(limit - total, most_held - held), 0)
local ahead = redis.call('ZRANK', line, node) or redis.call('ZCARD', line)
local granted = math.min(needed, free, math.max(free - ahead, math.floor(limit / nodes) - held, 0))

if granted < needed then
  redis.call('SET', wanted, 1, 'PX', 1000)
end
local is_wanted = redis.call('EXISTS', wanted)

if granted > 0 or waits == 0 then
  redis.call('ZREM', line, node)
end
if granted < needed and waits == 1 then
  redis.call('ZADD', line, 'NX', now, node)
  ahead = redis.call('ZRANK', line, node)
end

total = total + granted
if held + granted > 0 then
  redis.call('HSET', holders, node, held + granted)
end
redis.call('HSET', holders, 'total', total)
expire_in(holders, fleet_life)
expire_in(line, fleet_life)
return { nodes, granted, total, ahead, is_wanted }
