-- Which archives the storage must keep. Gateways remove those whose names are due in the trash.
local Key = require('schema.keys')
local Work = require('runtime.lib.work')
local now = require('runtime.lib.request').now

---@class Files
local Files = {
  -- How long an upload waits for its job, and a write for its end.
  GRACE = 86400000,
}

---@param sha256 string
---@return StoredUpload?
function Files.upload(sha256)
  return Work.load(Key.upload(sha256))
end

-- Keeps it for a while, whether or not a job needs it.
---@param upload StoredUpload
function Files.keep(upload)
  upload.kept_until = now + Files.GRACE
  Work.save(Key.upload(upload.sha256), upload)
  Work.write('ZADD', Key.uploads(), upload.kept_until, upload.sha256)
end

---@param name string
function Files.discard(name)
  Work.write('ZADD', Key.trash(), now, name)
end

-- For a new job. From here on, its uploads last as long as it does.
---@param job StoredJob
function Files.hold(job)
  for _, sha256 in ipairs(job.uploads) do
    local upload = Files.upload(sha256)
    if upload and upload.kept_until and not upload.apps then
      upload.kept_until = nil
      Work.save(Key.upload(sha256), upload)
    end
    Work.write('SADD', Key.upload_jobs(sha256), job.id)
  end
end

-- For a job whose record is deleted.
---@param job StoredJob
function Files.release(job)
  for _, sha256 in ipairs(job.uploads or {}) do
    Work.write('SREM', Key.upload_jobs(sha256), job.id)
    Work.write('ZADD', Key.uploads(), 'XX', now, sha256)
  end
  if job.keeps_outputs and job.attempts > 0 then Files.discard('outputs/' .. job.id) end
end

return Files
