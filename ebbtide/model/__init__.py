"""Jobs, instances, transitions, stages, units and configuration. No I/O."""
