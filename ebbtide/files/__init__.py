"""Reads the files that users write. Every error gives the file and the line."""
