"""Plays a workload against a configuration in virtual time, on the real planner, control steps and scripts."""
