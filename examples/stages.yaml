# Stage recipes. `ebbtide --config examples/stages.yaml stages` lists them.
deployment: stages-example
default_pool: default
pools:
  default:
    provider: local
  rehearsal:
    provider: sim
    instance_types: [{name: medium, cpu: 2, memory: 4Gi}]
    sim: {boot_time: 5s}

stages:
  # Cancel what has waited a day. A job opts out with `--delay give-up=never`.
  - name: give-up
    match: {kind: job, state: queued}
    delay: 1d
    then: cancel

  # Page the owner of a six-hour run. The task gets the record as its argument `job`.
  - name: page-on-long-training
    match: {kind: job, state: running, labels: {team: ml}}
    delay: 6h
    jitter: 5m
    then: {task: myapp.page_owner, queue: celery}

  # Retire old instances. Moving between the two states does not restart the delay.
  - name: retire-old
    match: {kind: instance, state: [idle, busy]}
    delay: 12h
    jitter: 1h
    then: drain

  # On the sim pool, nine jobs in ten succeed after 10 to 40 seconds, and the rest fail early.
  - name: pretend-success
    match: {kind: job, state: running, pool: rehearsal}
    group: outcome
    weight: 9
    delay: 10s
    jitter: 30s
    then: succeed
  - name: pretend-failure
    match: {kind: job, state: running, pool: rehearsal}
    group: outcome
    delay: 2s
    then: fail
