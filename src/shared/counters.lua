-- Penstock's counters, as Redis keeps them. This repeats limit/algorithm.cpp step for step, and
-- tests/redis holds the two to the same results. Times are microseconds, on Redis's clock.
--
-- ARGV[1] is a series of runs. A run is a head and the orders that each of its groups gives (see
-- order.hpp). KEYS names the counter of each order of each group in turn. The reply is the time and
-- then, for each key, how many of its group's requests it had room for, and the counter as the
-- group left it.
--
-- All of this file runs again for every call, and even defining a function takes time. So the
-- commonest case comes first, and a call that has no other ends halfway.

local call, floor, min, max = redis.call, math.floor, math.min, math.max
local encode, decode, unpack = struct.pack, struct.unpack, unpack

local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]

-- With no runs, it sets a key, under any options that follow, and returns the value that stands.
local program = ARGV[1]
if program == '' then
  call('SET', KEYS[1], unpack(ARGV, 2))
  return encode('<d', now) .. call('GET', KEYS[1])
end

local DECIDE, ADJUST, FILL, READ, RESET = 0, 1, 2, 3, 4
local FIXED_WINDOW, MOST_UNITS = 0, 1999999999999998

local stored, reply = call('MGET', unpack(KEYS)), { encode('<d', now) }
-- How far the program and the keys have been read.
local position, keys_done = 1, 0
-- By key, for the counters that have changed. They are written last, so that a call that fails has
-- counted nothing.
local values, expiries = {}, {}

local function digits(number) return string.format('%.0f', number) end

local function finish()
  local texts = {}
  for key, value in pairs(values) do
    local expiry = expiries[key]
    if expiry then
      texts[expiry] = texts[expiry] or digits(expiry / 1000 + 1)
      call('SET', key, value, 'PXAT', texts[expiry])
    else
      call('SET', key, value, 'KEEPTTL')
    end
  end
  return table.concat(reply)
end

local function read_order()
  local kind, width, follows_clock, dry_run, earns_ban, period, quota, capacity, cost, needed,
    unsettled, ban, receipt, epoch, opens, closes, next_closes, next_position =
    decode('<BBHHHdddddddddddd', program, position)
  position = next_position
  -- When a fixed window that began now would end.
  local window_end = now < opens and opens or now < closes and closes or next_closes
  if closes == 0 and kind == FIXED_WINDOW then
    window_end = now + period - (follows_clock == 1 and now % period or 0)
  end
  return {
    kind = kind, width = width, dry_run = dry_run == 1, earns_ban = earns_ban == 1,
    period = period, quota = quota, capacity = capacity, cost = cost, needed = needed,
    unsettled = unsettled, ban = ban, receipt = receipt, epoch = epoch, window_end = window_end,
    can_ever_fit = needed <= capacity and capacity > 0,
  }
end

-- How many of so many like requests fit.
local function room_for(order, used, requests)
  local spare = order.capacity - used - order.needed
  if not order.can_ever_fit or spare < 0 and order.needed > 0 then return 0 end
  if order.cost == 0 or spare >= order.cost * (requests - 1) then return requests end
  return floor(spare / order.cost) + 1
end

-- A fixed window's end and units, as of now.
local function advance_window(order, ends, units)
  if ends <= now or units == 0 then return order.window_end, 0 end
  return ends < order.window_end and ends or order.window_end, units
end

-- The commonest case: each group meets one fixed window, which bans nobody.
local function decide_on_windows(order, requests, groups)
  local all_fit = encode('<H', requests)
  for at = keys_done + 1, keys_done + groups do
    local key = KEYS[at]
    local value = values[key] or stored[at]
    local ban, unsettled, epoch, old_end, old_units = 0, 0, 0, 0, 0
    if value and #value == 40 then
      ban, unsettled, epoch, old_end, old_units = decode('<ddddd', value)
    end
    local ends, used = advance_window(order, old_end, old_units)
    local room = room_for(order, used, requests)
    local units = room * order.cost
    used = used + units < MOST_UNITS and used + units or MOST_UNITS
    value = encode('<ddddd', ban, unsettled, epoch, ends, used)
    if units > 0 then
      values[key] = value
      if ends ~= old_end then expiries[key] = max(ends, ban, epoch) end
    end
    reply[at * 2], reply[at * 2 + 1] = room == requests and all_fit or encode('<H', room), value
  end
  keys_done = keys_done + groups
end

-- Carries out runs of the commonest case until it comes to another, which it returns.
local function next_other_run()
  while position <= #program do
    local action, requests, count, groups
    action, requests, count, groups, position = decode('<HHHH', program, position)
    local first = read_order()
    if action ~= DECIDE or count > 1 or first.kind ~= FIXED_WINDOW or first.ban > 0 then
      local orders = { first }
      for index = 2, count do orders[index] = read_order() end
      return { action = action, requests = requests, groups = groups, orders = orders }
    end
    decide_on_windows(first, requests, groups)
  end
end

local first_other_run = next_other_run()
if not first_other_run then return finish() end

-- Every other case

local LONGEST_WAIT, LEASE = 3155695200000000, 6000000
-- A counter is these numbers, as little-endian doubles. TIME and UNITS are its first cell, and any
-- further cells follow.
local BANNED_UNTIL, UNSETTLED, EPOCH, TIME, UNITS = 1, 2, 3, 4, 5

-- The quotient and remainder of (a * b + c) / d, exact even where a double cannot hold a * b.
local function divide(a, b, c, d)
  local quotient, rest = 0, a * b
  if rest >= 2 ^ 52 then
    local whole, part, bit = floor(b / d), b % d, 2 ^ 52
    rest = 0
    while bit >= 1 do
      quotient, rest = quotient * 2, rest * 2
      if rest >= d then quotient, rest = quotient + 1, rest - d end
      if a >= bit then a, quotient, rest = a - bit, quotient + whole, rest + part end
      if rest >= d then quotient, rest = quotient + 1, rest - d end
      bit = bit / 2
    end
  end
  return quotient + floor((rest + c) / d), (rest + c) % d
end

local function add(state, at, units)
  local sum = state[at] + units
  state[at] = sum < 0 and 0 or sum < MOST_UNITS and sum or MOST_UNITS
end

-- Each algorithm is advance(), which returns the units in use, charge() and refund(). They are
-- made only when needed.

local function fixed_window()
  return {
    advance = function(order, state)
      state[TIME], state[UNITS] = advance_window(order, state[TIME], state[UNITS])
      return state[UNITS]
    end,
    charge = function(_, state, units) add(state, UNITS, units) end,
    refund = function(order, state, units)
      if state[TIME] == order.receipt then add(state, UNITS, -units) end
    end,
  }
end

local function sliding_window()
  local function slice_at(order, time)
    return floor(time / math.ceil(order.period / (order.width - 1)))
  end
  return {
    advance = function(order, state)
      local used = 0
      for at = TIME, order.width * 2 + 2, 2 do
        if state[at] <= now then state[at + 1] = 0 end
        state[at] = min(state[at], now + order.period)
        used = used + state[at + 1]
      end
      return used
    end,
    charge = function(order, state, units)
      local last = order.width * 2 + 3
      local last_request = state[TIME] - order.period
      if state[UNITS] > 0 and slice_at(order, last_request) ~= slice_at(order, now) then
        add(state, last - 2, state[last])
        for at = last, UNITS + 1, -1 do state[at] = state[at - 2] end
        state[UNITS] = 0
      end
      add(state, UNITS, units)
      state[TIME] = now + order.period
    end,
    refund = function(order, state, units)
      local slice = slice_at(order, order.receipt - order.period)
      for at = TIME, order.width * 2 + 2, 2 do
        if slice_at(order, state[at] - order.period) == slice then
          return add(state, at + 1, -units)
        end
      end
    end,
  }
end

local function token_bucket()
  local REFILLED, PROGRESS = 6, 7
  local function note_when_full(order, state)
    local wait = state[UNITS] > 0 and order.period or 0
    if wait > 0 and order.quota > 0 then
      wait = divide(state[UNITS], order.period, order.quota - 1 - state[PROGRESS], order.quota)
    end
    state[TIME] = now + min(wait, LONGEST_WAIT)
  end
  return {
    advance = function(order, state)
      local progress = 0
      if state[TIME] > now then
        local earned
        earned, progress =
          divide(max(now - state[REFILLED], 0), order.quota, state[PROGRESS], order.period)
        add(state, UNITS, -earned)
      else
        state[UNITS] = 0
      end
      state[REFILLED], state[PROGRESS] = now, state[UNITS] > 0 and progress or 0
      note_when_full(order, state)
      return state[UNITS]
    end,
    charge = function(order, state, units)
      add(state, UNITS, units)
      note_when_full(order, state)
    end,
    refund = function(order, state, units)
      if order.receipt <= now then return end
      local outstanding = divide(order.receipt - now - 1, order.quota, 0, order.period) + 1
      add(state, UNITS, -min(units, outstanding))
      if state[UNITS] == 0 then state[PROGRESS] = 0 end
      note_when_full(order, state)
    end,
  }
end

-- Slots are a sorted set of leases, each named "RECEIPT:UNITS" and scored by when it runs out. The
-- member "sum" is scored with minus their units. To charge a lease again is to renew it.
local function concurrency()
  local present, lease_end = digits(now), digits(now + LEASE)
  local function name_of(order, units) return digits(order.receipt) .. ':' .. digits(units) end
  local function drop_lapsed(order)
    if order.has_lapsed then call('ZREMRANGEBYSCORE', order.key, '(0', present) end
  end
  local function save_sum(order, state)
    if state[UNITS] == 0 then return call('ZREM', order.key, 'sum') end
    call('ZADD', order.key, digits(-state[UNITS]), 'sum')
  end
  return {
    advance = function(order, state)
      state[UNITS] = -(call('ZSCORE', order.key, 'sum') or 0)
      local lapsed = call('ZRANGEBYSCORE', order.key, '(0', present)
      for _, name in ipairs(lapsed) do add(state, UNITS, -string.match(name, '%d+$')) end
      order.has_lapsed = #lapsed > 0
      return state[UNITS]
    end,
    charge = function(order, state, units)
      drop_lapsed(order)
      add(state, UNITS, units * call('ZADD', order.key, lease_end, name_of(order, units)))
      save_sum(order, state)
      call('PEXPIRE', order.key, digits(LEASE / 1000))
    end,
    refund = function(order, state, units)
      drop_lapsed(order)
      add(state, UNITS, -units * call('ZREM', order.key, name_of(order, units)))
      save_sum(order, state)
    end,
    writes_its_own = true,
  }
end

local makers, algorithms = { [0] = fixed_window, sliding_window, token_bucket, concurrency }, {}

-- While its group is carried out, an order also holds its counter.

local function prepare(order)
  algorithms[order.kind] = algorithms[order.kind] or makers[order.kind]()
  order.algorithm = algorithms[order.kind]
  order.format = '<ddd' .. string.rep('dd', order.width)
  order.blank = string.rep('\0', 24 + 16 * order.width)
end

local function load_counter(order, at)
  local key = KEYS[at]
  local value = values[key] or stored[at]
  if not value or #value ~= #order.blank then value = order.blank end
  local state = { decode(order.format, value) }
  order.key, order.state, order.room, order.changed = key, state, 0, false
  order.old_time, order.old_ban = state[TIME], state[BANNED_UNTIL]
end

local function advance(order)
  local state = order.state
  order.used = order.algorithm.advance(order, state)
  -- What a node that died never settled leaves with the units that it was part of.
  if state[UNSETTLED] > order.used then state[UNSETTLED] = order.used end
  if order.ban > 0 and state[BANNED_UNTIL] > now + order.ban then
    state[BANNED_UNTIL], order.changed = now + order.ban, true
  end
  order.is_banned = order.ban > 0 and state[BANNED_UNTIL] > now
end

local function save_counter(order)
  local state = order.state
  local value = encode(order.format, unpack(state))
  if order.changed and not order.algorithm.writes_its_own then
    values[order.key] = value
    local time, ban = state[TIME], state[BANNED_UNTIL]
    if time <= now or time ~= order.old_time or ban ~= order.old_ban then
      expiries[order.key] = max(time, ban, state[EPOCH], now)
    end
  end
  return value
end

local function change(order, units, unsettled)
  if units > 0 then order.algorithm.charge(order, order.state, units) end
  if units < 0 then order.algorithm.refund(order, order.state, -units) end
  if unsettled ~= 0 then add(order.state, UNSETTLED, unsettled) end
  order.used, order.changed = order.used + units, true
end

local function ban_if_earned(order)
  if not order.earns_ban or order.is_banned or not order.can_ever_fit then return end
  if order.used - order.state[UNSETTLED] + order.needed <= order.capacity then return end
  order.state[BANNED_UNTIL], order.changed = now + order.ban, true
end

-- Looks at every counter, and only then charges them all.
local function decide(orders, requests)
  local admitted = requests
  for index = 1, #orders do
    local order = orders[index]
    advance(order)
    if not order.is_banned then order.room = room_for(order, order.used, requests) end
    if not order.dry_run and order.room < admitted then admitted = order.room end
  end
  for index = 1, #orders do
    local order = orders[index]
    local charged = order.room < admitted and order.room or admitted
    local units = charged * order.cost
    if units > 0 then change(order, units, charged * order.unsettled) end
    if order.room <= admitted and order.room < requests then ban_if_earned(order) end
  end
end

-- For every action but DECIDE, a group is one order.
local function carry_out(action, order)
  local state = order.state
  if action == ADJUST or action == FILL or order.algorithm.writes_its_own then advance(order) end
  if action == FILL then
    change(order, min(order.cost, max(order.capacity - order.used, 0)), 0)
  elseif action == ADJUST and order.epoch < state[EPOCH] then
    -- A reset has forgiven the charge, so there is nothing to give back.
    change(order, max(order.cost, 0), 0)
  elseif action == ADJUST then
    change(order, order.cost, order.unsettled)
  elseif action == RESET and max(state[TIME], state[BANNED_UNTIL]) > now then
    -- The key lasts until its epoch, by when no charge from before the reset can be refunded.
    order.state, order.changed = { decode(order.format, order.blank) }, true
    order.state[EPOCH] = max(state[EPOCH] + 1, state[TIME], now)
  end
end

local run, rooms = first_other_run, {}
repeat
  local orders = run.orders
  for index = 1, #orders do prepare(orders[index]) end
  for _ = 1, run.groups do
    for index = 1, #orders do load_counter(orders[index], keys_done + index) end
    if run.action == DECIDE then
      decide(orders, run.requests)
    else
      carry_out(run.action, orders[1])
    end
    for index = 1, #orders do
      local room = orders[index].room
      rooms[room] = rooms[room] or encode('<H', room)
      keys_done = keys_done + 1
      reply[keys_done * 2], reply[keys_done * 2 + 1] = rooms[room], save_counter(orders[index])
    end
  end
  run = next_other_run()
until not run
return finish()
