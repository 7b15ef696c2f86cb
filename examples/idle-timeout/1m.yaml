pools:
  default:
    provider: sim
    max_instances: 30
    idle_timeout: 1m
    instance_types:
      - {name: medium, cpu: 2, memory: 4Gi, price: 0.09}
    sim: {boot_time: 90s, boot_jitter: 30s}
