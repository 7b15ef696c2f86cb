-- Amounts of CPU, memory and GPUs. The rules are those of `Shape` in the model.
---@class Shape
local Shape = {}

---@param text string
---@return Size
function Shape.parse(text)
  local cpu, memory, gpus = string.match(text, '(%d+):(%d+):(%d+)')
  return { cpu = cpu + 0, memory = memory + 0, gpus = gpus + 0 }
end

---@param need Size
---@param room Size
function Shape.fits(need, room)
  return need.cpu <= room.cpu and need.memory <= room.memory and need.gpus <= room.gpus
end

---@param room Size
---@param need Size
---@return Size
function Shape.minus(room, need)
  return { cpu = room.cpu - need.cpu, memory = room.memory - need.memory, gpus = room.gpus - need.gpus }
end

---@param need Size
---@param room Size
function Shape.times_in(need, room)
  local times = math.huge
  for resource, amount in pairs(need) do
    if amount > 0 then times = math.min(times, math.floor(room[resource] / amount)) end
  end
  return math.max(0, times)
end

return Shape
