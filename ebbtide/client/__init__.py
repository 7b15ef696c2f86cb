"""The Python clients. They talk only to Redis."""
