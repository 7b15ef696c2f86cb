"""A real Kubernetes control plane on loopback, and what tests put around it."""
