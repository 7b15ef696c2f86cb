-- readonly
return now
