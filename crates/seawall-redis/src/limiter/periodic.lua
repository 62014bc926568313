-- A limit whose permits come in periods, which start at whole multiples of their length on the store's clock.
--
-- A node says how many of the period's permits it holds or has used, and the store corrects its
-- count to that. So one rule covers permits given back, a reply that was lost, calls made while the
-- store was out of reach, and a store that has lost its data.
local function periodic(state, holders, cuts, drains, limit, period, debt, held, held_until, most_held)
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
  local meter = {}

  -- A call that does not borrow gets all its permits from one period, and passes over what is left
  -- of the one before.
  local function price(cost, borrows)
    local rest = owed > 0 and -owed % limit or left
    return (cost > rest and not borrows) and cost + rest or cost
  end

  function meter.wait_for(cost, borrows)
    if cost <= left then
      return 0
    end
    local later_periods = math.ceil((owed + price(cost, borrows) - left) / limit) - 1
    return math.min(ends - now + math.max(later_periods, 0) * period, 2 ^ 52)
  end

  function meter.take(permits)
    left, used, held = left - permits, used + permits, held + permits
  end

  function meter.promise(cost, borrows)
    left, used, owed = 0, used + left, math.max(owed + price(cost, borrows) - left, 0)
  end

  function meter.finish(spare)
    -- Batches shrink as the period runs out, so that few permits are stranded on the wrong node.
    spare = math.min(spare, math.floor(left / 3))
    meter.take(spare)
    redis.call('HSET', state, 'ends', ends, 'length', length, 'used', used, 'owed', owed, 'drained', is_drained,
      'kept_until', kept_until)
    expire_in(state, ends - now + math.ceil(owed / limit) * period)
    if held ~= counted then
      redis.call('HSET', holders, node, held)
      expire_in(holders, ends - now)
    end
    return { spare, left, meter.wait_for(left + 1, true), ends - now, ends, held }
  end

  local paid = math.min(debt, left)
  meter.take(paid)
  owed = owed + debt - paid
  return meter
end

