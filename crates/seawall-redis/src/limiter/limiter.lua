-- Rules on a node's waiting calls in order. Each takes from all the limits or from none.
--
-- Each limit has four keys and ten numbers. After those come the calls, each with the longest wait
-- for which it wants a promise, and its cost in each limit.
local drains, borrows, lateness, count = args[1], args[2] == 1, args[3], args[4]

local meters, spares = {}, {}
for index = 1, count do
  local period_key, holders_key, smooth_key, cuts_key = unpack(KEYS, 4 * index - 1, 4 * index + 2)
  local limit, period, burst, spare, debt, refund, spare_life, held, held_until, most_held =
    unpack(args, 10 * index - 5, 10 * index + 4)
  spares[index] = spare
  if burst > 0 then
    meters[index] = smooth(smooth_key, drains, limit, period, burst, debt, refund, spare_life, lateness)
  else
    meters[index] = periodic(period_key, holders_key, cuts_key, drains, limit, period, debt, held, held_until, most_held)
  end
end

-- Zero is a grant, a positive wait a promise, and a negative one says when to ask again.
local waits, is_blocked = {}, false
for first = 10 * count + 5, #args, count + 1 do
  local promises_within, wait = args[first], 0
  for index, meter in ipairs(meters) do
    -- A call that takes nothing from a limit still waits while that has nothing.
    wait = math.max(wait, meter.wait_for(math.max(args[first + index], 1), borrows))
  end
  if is_blocked and promises_within == 0 then
    wait = -math.max(wait, 1)
  elseif wait <= promises_within then
    for index, meter in ipairs(meters) do
      (wait == 0 and meter.take or meter.promise)(args[first + index], borrows)
    end
  else
    wait, is_blocked = -wait, true
  end
  waits[#waits + 1] = wait
end

local reply = { nodes }
for index, meter in ipairs(meters) do
  for _, number in ipairs(meter.finish(is_blocked and 0 or spares[index])) do
    reply[#reply + 1] = number
  end
end
for _, wait in ipairs(waits) do
  reply[#reply + 1] = wait
end
return reply
