-- A limit whose permits arrive one at a time: the generic cell rate algorithm.
--
-- The debt is the permits that are spent and not yet earned back.
local function smooth(state, drains, limit, period, burst, more_debt, refund, spare_life, lateness)
  local at, debt, largest_burst, earned_by =
    unpack(numbers(redis.call('HMGET', state, 'at', 'debt', 'burst', 'earned_by')))

  local interval = period / limit
  -- A node that has come a little late for its waiting call is not made to lose that time.
  debt = math.max(debt - math.max(now - at, 0) / interval, -math.min(lateness / interval, 0.5))
  debt = math.max(debt - refund / 1000, math.min(debt, 0)) + more_debt
  if drains == 1 then
    debt = math.max(debt, burst)
  end

  -- A larger burst may have left more debt than this pace would earn back in hours. The excess lasts
  -- only until its own pace would have earned it, and until every promise has come due.
  if burst < largest_burst and now >= earned_by then
    debt, largest_burst = math.min(debt, burst), burst
  end

  local meter = {}

  function meter.wait_for(cost)
    return math.min(math.max(math.ceil((debt + cost - burst) * interval), 0), 2 ^ 52)
  end

  function meter.take(cost)
    debt, earned_by = debt + cost, math.max(earned_by, now + meter.wait_for(cost))
  end

  meter.promise = meter.take

  function meter.finish(spare)
    debt = math.max(debt, 0)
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
    return { spare, left, meter.wait_for(left + 1), spare_life, 0, 0 }
  end

  return meter
end

