# The configuration of the services in docker-compose.yml. Jobs run inside the worker's container.
redis_url: redis://redis:6379/0
gateway: {listen: "0.0.0.0:8470", url: "http://gateway:8470"}
flower: {listen: "0.0.0.0:5555"}
