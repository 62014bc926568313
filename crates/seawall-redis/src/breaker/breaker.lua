-- A fleet's breaker: the votes that open it, the one trial at a time, and an operator's order.
--
-- An opening, a closing and an order are each known by their time, which only grows.
local state, votes, orders = KEYS[3], KEYS[4], KEYS[5]
local quorum, known_nodes, wait, vote_life, known_closing, wants_trial, trial_result, tried_opening,
  command, command_age, known_order, known_ordered, joined, own_wait = unpack(args)
local OPEN, RECOVERED, FAILED = 2, 1, 2

local fields = redis.call('HMGET', state,
  'opened', 'closed', 'recounted', 'trial_from', 'trial_until', 'contested_until', 'prober', 'failed_by')
local opened, closed, recounted, trial_from, trial_until, contested_until = unpack(numbers(fields))
local prober, failed_by = fields[7] or '', fields[8] or ''
local open_wait, kept_until = unpack(numbers(redis.call('HMGET', state, 'open_wait', 'kept_until')))
local ordered, order = unpack(numbers(redis.call('HMGET', orders, 'at', 'state')))

local function open()
  opened, trial_from, prober = math.max(now, opened + 1, closed + 1), now + wait, ''
  open_wait, kept_until = own_wait, 0
end
local function close()
  opened, closed, prober, failed_by = 0, math.max(now, closed + 1), '', ''
  redis.call('UNLINK', votes)
end

-- Every node repeats the latest order that it knows, so the order survives a loss of the store's data.
if known_ordered > ordered then
  ordered, order = known_ordered, known_order
end
-- A command that was held up by an outage does not undo one that was given after it.
if command > 0 and (command_age < 1000000 or now - command_age > ordered) then
  ordered, order = math.max(now - command_age, ordered + 1), command
  close()
  if order == OPEN then
    open()
  end
end

if opened > 0 and tried_opening == opened then
  if trial_result == RECOVERED then
    close()
  elseif trial_result == FAILED then
    open()
    failed_by = node
  end
end

-- A vote from before the latest closing has been overruled. A node that has had no reply yet
-- cannot say when it joined, so it would be taken for a newcomer with every message.
if vote_life > 0 and lease > 0 and joined > 0 and known_closing == closed then
  -- A new node may be a restarted one whose old vote still stands. So the votes are cleared, and the
  -- living nodes send theirs again.
  if joined > recounted then
    recounted = math.max(now, joined)
    redis.call('UNLINK', votes)
  end
  redis.call('ZADD', votes, now + math.min(vote_life, lease), node)
  expire_in(votes, fleet_life)
else
  redis.call('ZREM', votes, node)
end
if opened == 0 then
  redis.call('ZREMRANGEBYSCORE', votes, '-inf', now)
  local count = redis.call('ZCARD', votes)
  -- The quorum is in parts per million.
  if count >= 2 and count * 1000000 >= quorum * math.max(nodes, known_nodes) then
    open()
  end
end

-- The wait came from one node's setting. It is cut short once no living node has one as long.
if opened > 0 then
  if own_wait < open_wait and now >= kept_until then
    open_wait, trial_from = own_wait, math.min(trial_from, opened + own_wait)
  end
  if own_wait >= open_wait then
    kept_until = math.max(kept_until, now + lease)
  end
  redis.call('HSET', state, 'open_wait', open_wait, 'kept_until', kept_until)
end

if now >= trial_until or (prober == node and wants_trial == 0) then
  prober = ''
end
-- The last prober may be at fault itself, so the others get the first chance.
local handicap = failed_by == node and nodes > 1 and 500000 or 0
if opened > 0 and wants_trial == 1 and now >= trial_from + handicap then
  if prober == '' or prober == node then
    prober, trial_until = node, now + lease
  else
    contested_until = now + 1000000
  end
end

redis.call('HSET', state, 'opened', opened, 'closed', closed, 'recounted', recounted, 'trial_from', trial_from,
  'trial_until', trial_until, 'contested_until', contested_until, 'prober', prober, 'failed_by', failed_by)
expire_in(state, fleet_life)
if ordered > 0 then
  redis.call('HSET', orders, 'at', ordered, 'state', order)
  expire_in(orders, 86400 * 1000000)
end
return {
  nodes, now, ordered, order, opened, closed,
  prober == node and 1 or 0, now < contested_until and 1 or 0,
}
