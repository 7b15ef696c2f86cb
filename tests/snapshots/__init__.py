"""What each release stored in Redis. A snapshot is never changed, since every later release must open it."""
