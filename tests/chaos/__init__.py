"""Campaigns of faults. `make chaos` runs long ones, and the tests here short ones."""
