# Up to three one-CPU instances on this machine, each torn down after a second with no job.
deployment: example
pools:
  default:
    provider: local
    max_instances: 3
    idle_timeout: 1s
    setup: sleep 1 # stands in for a machine's boot
    instance_types:
      - {name: small, cpu: 1, memory: 1Gi}
