"""What `doctor` checks. Each finding that is not `ok` names its fix."""
