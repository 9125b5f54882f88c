scheduler:
  kind: capacity
  placement:
    - user: cron
      queue: root.prod.etl
    - group: staff
      queue: root.dev
    - queue: root.people.{user}
      create: true
  users:
    cron:
      max_running_apps: 100
  max_master_percent: 20
  max_apps: 10000
  max_running_apps_per_user: 20
  acl:
    submit: []
  queues:
    - name: prod
      capacity: 60
      preemptable: false
      acl:
        submit: [cron, ana, '@ops']
      queues:
        - name: etl
          capacity: 75
          max: {memory: 200GiB, cpu: 64}
          labels: [ssd, gpu]
        - name: reports
          stopped: true
          capacity: 25
    - name: dev
      capacity: 27.5
      max_capacity: 50
      min_user_limit_percent: 25
      user_limit_factor: 2
      acl:
        submit: ['@staff']
    - name: people
      parent: true
      capacity: 12.5
      template:
        max_capacity: 40
# 0: user-limit-factor=: where it is left out, YARN holds a user to the queue's capacity and Bobbin does not; set user_limit_factor: 1 for that
# 0: yarn.resourcemanager.scheduler.monitor.enable=: is in yarn-site.xml; if it is true there, add preemption: true
# 5: resource-calculator=org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator: not carried over: every resource is always counted, not memory alone
# 6: node-locality-delay=40: not carried over: the wait for a preferred node is a time, locality_wait
# 26: root.dev.max-parallel-apps=${dev.apps}: ${dev.apps} is not defined in this file, so it was not expanded; write its value in its place, and import again
# 26: root.dev.max-parallel-apps=${dev.apps}: not carried over: it is not a whole number
# 27: root.dev.ordering-policy=fair: not carried over: a leaf serves by priority, then by submission; min_user_limit_percent shares it among users
# 29: root.dev.maximum-application-lifetime=3600: not carried over: there is no such setting in Bobbin
# 32: root.people.leaf-queue-template.capacity=10: not carried over: created queues split their parent's capacity equally
# 34: root.old.capacity=5: not carried over: no parent lists this queue
# 35: queue-mappings=u:bo:gone: not carried over: there is no queue root.gone; list it under queues, or add create: true
