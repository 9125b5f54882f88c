scheduler:
  kind: fair
  preemption_timeout: 1m0s
  placement:
    - queue: '{primary_group}'
    - queue: root.people.{user}
      create: true
    - reject: true
  users:
    ana:
      max_running_apps: 30
  policy: drf
  max_running_apps_per_user: 5
  queues:
    - name: etl
      weight: 2.5
      min: {memory: 4GiB, cpu: 2}
      policy: fifo
      max: {memory: 30GiB, cpu: 16, resources: {gpu: 2}}
      preemptable: false
      acl:
        submit: [cron, '@ops']
    - name: research
      policy: fair
      max: {memory: 90000MiB}
      template:
        policy: drf
      queues:
        - name: vision
          policy: drf
          max_master_percent: 100
        - name: speech
          policy: drf
          max_running_apps: 3
    - name: people
      parent: true
      template:
        max: {memory: 8GiB, cpu: 4}
    - name: default
# 0: yarn.scheduler.fair.preemption=: is in yarn-site.xml; if it is true there, add preemption: true
# 0: root submit ACL=: left out, which in YARN opens every queue to all; in Bobbin each queue's own ACL restricts it
# 12: minSharePreemptionTimeout of root.etl=10: not carried over: one preemption_timeout holds for all queues
# 15: maxResources of root.research=90000 mb, 0 vcores: 0 vcores is taken to mean no limit on CPU
# 17: maxResources of root.research.vision=50%: not carried over: a percentage of the cluster must be written as an amount, like {memory: 64GiB, cpu: 32}
# 28: defaultFairSharePreemptionThreshold=0.8: not carried over: a queue always starves below half of its share
