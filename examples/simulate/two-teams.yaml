# bobbin simulate examples/simulate/two-teams.yaml
#
# Research has the cluster to itself until the nightly load arrives. Preemption
# then takes back the two thirds that etl's weight entitles it to.
scheduler:
  kind: fair
  policy: drf
  preemption: true
  queues:
    - {name: etl, weight: 2}
    - name: research
      queues: [{name: vision}, {name: speech}]
nodes:
  - {count: 12, memory: 16GiB, cpu: 8}
apps:
  - {name: train, user: ana, queue: research.vision, tasks: 200, memory: 2GiB, cpu: 1, duration: 1h}
  - {name: nightly, user: cron, queue: etl, at: 2m, tasks: 256, memory: 1GiB, cpu: 1, duration: 1m}
until: 10m
