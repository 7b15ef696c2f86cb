# The configuration of the services in docker-compose.yml.
gateway: {listen: "0.0.0.0:8470", url: "http://gateway:8470"}
flower: {listen: "0.0.0.0:5555"}
pools:
  default:
    provider: local
    max_instances: 4
    instance_types: [{name: small, cpu: 1, memory: 1Gi}]
