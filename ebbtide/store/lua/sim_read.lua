-- readonly
return { now = now, ledger = hash(key('sim')) }
