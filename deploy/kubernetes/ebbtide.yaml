gateway: {listen: "0.0.0.0:8470", url: "http://gateway:8470"}
flower: {listen: "0.0.0.0:5555"}
log_format: json
default_pool: default
pools:
  default:
    provider: local
    max_instances: 4
    instance_types: [{name: small, cpu: 1, memory: 1Gi}]
  batch:
    provider: kubernetes
    kubernetes: {image: "python:3.13-slim", ttl_after_finished: 10m}
