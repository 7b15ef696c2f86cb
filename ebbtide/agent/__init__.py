"""The program on an instance that runs jobs. Standard library only, for Python 3.9 and later."""
