-- Penstock's counters, as Redis keeps them. This repeats limit/algorithm.cpp step for step, and
-- tests/shared checks that the two agree. Times are microseconds, on Redis's clock.
--
-- ARGV[1] is a series of runs. A run is a header and the ops that each of its groups applies (see
-- script_protocol.hpp). KEYS names the counter of each op of each group in turn. The reply is the
-- time and then, for each key, how many of its group's requests it had room for, and the counter as
-- the group left it.
--
-- All of this file runs again for every call, and even defining a function takes time. So the
-- fast path comes first, and a call that needs nothing else returns halfway.

local call, floor, min, max = redis.call, math.floor, math.min, math.max
local encode, decode, unpack = struct.pack, struct.unpack, unpack

local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]

-- With no runs, it sets a key, under any options that follow, and returns the stored value.
local program = ARGV[1]
if program == '' then
  call('SET', KEYS[1], unpack(ARGV, 2))
  return encode('<d', now) .. call('GET', KEYS[1])
end

local DECIDE, ADJUST, FILL, READ, RESET = 0, 1, 2, 3, 4
local FIXED_WINDOW, MAX_UNITS = 0, 1999999999999998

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

local function read_op()
  local kind, width, follows_clock, dry_run, earns_ban, period, quota, capacity, cost, needed,
    unsettled, ban, receipt, epoch, cal_start, cal_end, cal_next_end, next_position =
    decode('<BBHHHdddddddddddd', program, position)
  position = next_position
  -- When a fixed window that began now would end.
  local window_end = now < cal_start and cal_start or now < cal_end and cal_end or cal_next_end
  if cal_end == 0 and kind == FIXED_WINDOW then
    window_end = now + period - (follows_clock == 1 and now % period or 0)
  end
  return {
    kind = kind, width = width, dry_run = dry_run == 1, earns_ban = earns_ban == 1,
    period = period, quota = quota, capacity = capacity, cost = cost, needed = needed,
    unsettled = unsettled, ban = ban, receipt = receipt, epoch = epoch, window_end = window_end,
    can_ever_fit = needed <= capacity and capacity > 0,
  }
end

-- How many of `requests` identical requests fit.
local function room_for(op, used, requests)
  local spare = op.capacity - used - op.needed
  if not op.can_ever_fit or spare < 0 and op.needed > 0 then return 0 end
  if op.cost == 0 or spare >= op.cost * (requests - 1) then return requests end
  return floor(spare / op.cost) + 1
end

-- A fixed window's end and units, as of now.
local function advance_window(op, ends, units)
  if ends <= now or units == 0 then return op.window_end, 0 end
  return ends < op.window_end and ends or op.window_end, units
end

-- The fast path: each group checks one fixed window that has no ban.
local function decide_fixed_windows(op, requests, groups)
  local all_fit = encode('<H', requests)
  for at = keys_done + 1, keys_done + groups do
    local key = KEYS[at]
    local value = values[key] or stored[at]
    local ban, unsettled, epoch, old_end, old_units = 0, 0, 0, 0, 0
    if value and #value == 40 then
      ban, unsettled, epoch, old_end, old_units = decode('<ddddd', value)
    end
    local ends, used = advance_window(op, old_end, old_units)
    local room = room_for(op, used, requests)
    local units = room * op.cost
    used = used + units < MAX_UNITS and used + units or MAX_UNITS
    value = encode('<ddddd', ban, unsettled, epoch, ends, used)
    if units > 0 then
      values[key] = value
      if ends ~= old_end then expiries[key] = max(ends, ban, epoch) end
    end
    reply[at * 2], reply[at * 2 + 1] = room == requests and all_fit or encode('<H', room), value
  end
  keys_done = keys_done + groups
end

-- Executes runs on the fast path, and returns the first run that cannot take it.
local function next_slow_run()
  while position <= #program do
    local action, requests, count, groups
    action, requests, count, groups, position = decode('<HHHH', program, position)
    local first = read_op()
    if action ~= DECIDE or count > 1 or first.kind ~= FIXED_WINDOW or first.ban > 0 then
      local ops = { first }
      for index = 2, count do ops[index] = read_op() end
      return { action = action, requests = requests, groups = groups, ops = ops }
    end
    decide_fixed_windows(first, requests, groups)
  end
end

local first_slow_run = next_slow_run()
if not first_slow_run then return finish() end

-- The slow path

local MAX_WAIT, LEASE = 3155695200000000, 6000000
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
  state[at] = sum < 0 and 0 or sum < MAX_UNITS and sum or MAX_UNITS
end

-- Each algorithm is advance(), which returns the units in use, charge() and refund(). They are
-- made only when needed.

local function fixed_window()
  return {
    advance = function(op, state)
      state[TIME], state[UNITS] = advance_window(op, state[TIME], state[UNITS])
      return state[UNITS]
    end,
    charge = function(_, state, units) add(state, UNITS, units) end,
    refund = function(op, state, units)
      if state[TIME] == op.receipt then add(state, UNITS, -units) end
    end,
  }
end

local function sliding_window()
  local function slice_at(op, time)
    return floor(time / math.ceil(op.period / (op.width - 1)))
  end
  return {
    advance = function(op, state)
      local used = 0
      for at = TIME, op.width * 2 + 2, 2 do
        if state[at] <= now then state[at + 1] = 0 end
        state[at] = min(state[at], now + op.period)
        used = used + state[at + 1]
      end
      return used
    end,
    charge = function(op, state, units)
      local last = op.width * 2 + 3
      local last_request = state[TIME] - op.period
      if state[UNITS] > 0 and slice_at(op, last_request) ~= slice_at(op, now) then
        add(state, last - 2, state[last])
        for at = last, UNITS + 1, -1 do state[at] = state[at - 2] end
        state[UNITS] = 0
      end
      add(state, UNITS, units)
      state[TIME] = now + op.period
    end,
    refund = function(op, state, units)
      local slice = slice_at(op, op.receipt - op.period)
      for at = TIME, op.width * 2 + 2, 2 do
        if slice_at(op, state[at] - op.period) == slice then
          return add(state, at + 1, -units)
        end
      end
    end,
  }
end

local function token_bucket()
  local REFILLED, PROGRESS = 6, 7
  local function update_full_time(op, state)
    local wait = state[UNITS] > 0 and op.period or 0
    if wait > 0 and op.quota > 0 then
      wait = divide(state[UNITS], op.period, op.quota - 1 - state[PROGRESS], op.quota)
    end
    state[TIME] = now + min(wait, MAX_WAIT)
  end
  return {
    advance = function(op, state)
      local progress = 0
      if state[TIME] > now then
        local earned
        earned, progress =
          divide(max(now - state[REFILLED], 0), op.quota, state[PROGRESS], op.period)
        add(state, UNITS, -earned)
      else
        state[UNITS] = 0
      end
      state[REFILLED], state[PROGRESS] = now, state[UNITS] > 0 and progress or 0
      update_full_time(op, state)
      return state[UNITS]
    end,
    charge = function(op, state, units)
      add(state, UNITS, units)
      update_full_time(op, state)
    end,
    refund = function(op, state, units)
      if op.receipt <= now then return end
      local outstanding = divide(op.receipt - now - 1, op.quota, 0, op.period) + 1
      add(state, UNITS, -min(units, outstanding))
      if state[UNITS] == 0 then state[PROGRESS] = 0 end
      update_full_time(op, state)
    end,
  }
end

-- Slots are a sorted set of leases, each named "RECEIPT:UNITS" and scored by when it expires. The
-- member "sum" is scored with minus their units. Charging a lease again renews it.
local function concurrency()
  local now_text, lease_end = digits(now), digits(now + LEASE)
  local function name_of(op, units) return digits(op.receipt) .. ':' .. digits(units) end
  local function drop_expired(op)
    if op.has_expired then call('ZREMRANGEBYSCORE', op.key, '(0', now_text) end
  end
  local function save_sum(op, state)
    if state[UNITS] == 0 then return call('ZREM', op.key, 'sum') end
    call('ZADD', op.key, digits(-state[UNITS]), 'sum')
  end
  return {
    advance = function(op, state)
      state[UNITS] = -(call('ZSCORE', op.key, 'sum') or 0)
      local expired = call('ZRANGEBYSCORE', op.key, '(0', now_text)
      for _, name in ipairs(expired) do add(state, UNITS, -string.match(name, '%d+$')) end
      op.has_expired = #expired > 0
      return state[UNITS]
    end,
    charge = function(op, state, units)
      drop_expired(op)
      add(state, UNITS, units * call('ZADD', op.key, lease_end, name_of(op, units)))
      save_sum(op, state)
      call('PEXPIRE', op.key, digits(LEASE / 1000))
    end,
    refund = function(op, state, units)
      drop_expired(op)
      add(state, UNITS, -units * call('ZREM', op.key, name_of(op, units)))
      save_sum(op, state)
    end,
    saves_itself = true,
  }
end

local factories, algorithms = { [0] = fixed_window, sliding_window, token_bucket, concurrency }, {}

-- While its group is executed, an op also holds its counter.

local function prepare(op)
  algorithms[op.kind] = algorithms[op.kind] or factories[op.kind]()
  op.algorithm = algorithms[op.kind]
  op.format = '<ddd' .. string.rep('dd', op.width)
  op.blank = string.rep('\0', 24 + 16 * op.width)
end

local function load_counter(op, at)
  local key = KEYS[at]
  local value = values[key] or stored[at]
  if not value or #value ~= #op.blank then value = op.blank end
  local state = { decode(op.format, value) }
  op.key, op.state, op.room, op.changed = key, state, 0, false
  op.old_time, op.old_ban = state[TIME], state[BANNED_UNTIL]
end

local function advance(op)
  local state = op.state
  op.used = op.algorithm.advance(op, state)
  -- Units that a dead node never settled expire with the rest of the count.
  if state[UNSETTLED] > op.used then state[UNSETTLED] = op.used end
  if op.ban > 0 and state[BANNED_UNTIL] > now + op.ban then
    state[BANNED_UNTIL], op.changed = now + op.ban, true
  end
  op.is_banned = op.ban > 0 and state[BANNED_UNTIL] > now
end

local function save_counter(op)
  local state = op.state
  local value = encode(op.format, unpack(state))
  if op.changed and not op.algorithm.saves_itself then
    values[op.key] = value
    local time, ban = state[TIME], state[BANNED_UNTIL]
    if time <= now or time ~= op.old_time or ban ~= op.old_ban then
      expiries[op.key] = max(time, ban, state[EPOCH], now)
    end
  end
  return value
end

local function change(op, units, unsettled)
  if units > 0 then op.algorithm.charge(op, op.state, units) end
  if units < 0 then op.algorithm.refund(op, op.state, -units) end
  if unsettled ~= 0 then add(op.state, UNSETTLED, unsettled) end
  op.used, op.changed = op.used + units, true
end

local function ban_if_earned(op)
  if not op.earns_ban or op.is_banned or not op.can_ever_fit then return end
  if op.used - op.state[UNSETTLED] + op.needed <= op.capacity then return end
  op.state[BANNED_UNTIL], op.changed = now + op.ban, true
end

-- Looks at every counter, and only then charges them all.
local function decide(ops, requests)
  local admitted = requests
  for index = 1, #ops do
    local op = ops[index]
    advance(op)
    if not op.is_banned then op.room = room_for(op, op.used, requests) end
    if not op.dry_run and op.room < admitted then admitted = op.room end
  end
  for index = 1, #ops do
    local op = ops[index]
    local charged = op.room < admitted and op.room or admitted
    local units = charged * op.cost
    if units > 0 then change(op, units, charged * op.unsettled) end
    if op.room <= admitted and op.room < requests then ban_if_earned(op) end
  end
end

-- For every action but DECIDE, a group is one op.
local function run_action(action, op)
  local state = op.state
  if action == ADJUST or action == FILL or op.algorithm.saves_itself then advance(op) end
  if action == FILL then
    change(op, min(op.cost, max(op.capacity - op.used, 0)), 0)
  elseif action == ADJUST and op.epoch < state[EPOCH] then
    -- A reset has cleared the charge, so there is nothing to refund.
    change(op, max(op.cost, 0), 0)
  elseif action == ADJUST then
    change(op, op.cost, op.unsettled)
  elseif action == RESET and max(state[TIME], state[BANNED_UNTIL]) > now then
    -- The key lasts until its epoch, by when no charge from before the reset can be refunded.
    op.state, op.changed = { decode(op.format, op.blank) }, true
    op.state[EPOCH] = max(state[EPOCH] + 1, state[TIME], now)
  end
end

local run, rooms = first_slow_run, {}
repeat
  local ops = run.ops
  for index = 1, #ops do prepare(ops[index]) end
  for _ = 1, run.groups do
    for index = 1, #ops do load_counter(ops[index], keys_done + index) end
    if run.action == DECIDE then
      decide(ops, run.requests)
    else
      run_action(run.action, ops[1])
    end
    for index = 1, #ops do
      local room = ops[index].room
      rooms[room] = rooms[room] or encode('<H', room)
      keys_done = keys_done + 1
      reply[keys_done * 2], reply[keys_done * 2 + 1] = rooms[room], save_counter(ops[index])
    end
  end
  run = next_slow_run()
until not run
return finish()
