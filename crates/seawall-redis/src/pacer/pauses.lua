-- The scopes that a provider has told some node to leave alone, by when each pause ends.
--
-- The numbers are pairs of a scope and a wait, of which zero ends the pause. So is the reply.
local pauses, most_pauses = KEYS[3], 256

for index = 1, #args, 2 do
  local scope, wait = args[index], args[index + 1]
  if wait == 0 then
    redis.call('ZREM', pauses, scope)
  else
    redis.call('ZADD', pauses, 'GT', now + wait, scope)
  end
end
redis.call('ZREMRANGEBYSCORE', pauses, '-inf', now)
-- Those that end first are let go.
redis.call('ZREMRANGEBYRANK', pauses, 0, -most_pauses - 1)

local reply, found = { nodes }, numbers(redis.call('ZRANGE', pauses, 0, -1, 'WITHSCORES'))
for index = 1, #found, 2 do
  reply[index + 1], reply[index + 2] = found[index], found[index + 1] - now
end
if #found > 0 then
  expire_in(pauses, found[#found] - now)
end
return reply
