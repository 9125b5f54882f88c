<?xml version="1.0"?>
<configuration>
  <property><name>yarn.scheduler.capacity.maximum-applications</name><value>10000</value></property>
  <property><name>yarn.scheduler.capacity.maximum-am-resource-percent</name><value>0.2</value></property>
  <property><name>yarn.scheduler.capacity.resource-calculator</name><value>org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator</value></property>
  <property><name>yarn.scheduler.capacity.node-locality-delay</name><value>40</value></property>
  <property><name>yarn.scheduler.capacity.user.max-parallel-apps</name><value>20</value></property>
  <property><name>yarn.scheduler.capacity.user.cron.max-parallel-apps</name><value>100</value></property>
  <property><name>yarn.scheduler.capacity.root.queues</name><value>prod, dev,people</value></property>
  <property><name>yarn.scheduler.capacity.root.capacity</name><value>100</value></property>
  <property><name>yarn.scheduler.capacity.root.acl_submit_applications</name><value> </value></property>
  <property><name>yarn.scheduler.capacity.root.prod.capacity</name><value>60</value></property>
  <property><name>yarn.scheduler.capacity.root.prod.queues</name><value>etl,reports</value></property>
  <property><name>yarn.scheduler.capacity.root.prod.disable_preemption</name><value>true</value></property>
  <property><name>yarn.scheduler.capacity.root.prod.acl_submit_applications</name><value>cron,ana ops</value></property>
  <property><name>yarn.scheduler.capacity.root.prod.etl.capacity</name><value>3w</value></property>
  <property><name>yarn.scheduler.capacity.root.prod.etl.accessible-node-labels</name><value>ssd,gpu</value></property>
  <property><name>yarn.scheduler.capacity.root.prod.etl.maximum-capacity</name><value>[memory=204800,vcores=64]</value></property>
  <property><name>yarn.scheduler.capacity.root.prod.reports.capacity</name><value>1w</value></property>
  <property><name>yarn.scheduler.capacity.root.prod.reports.state</name><value>STOPPED</value></property>
  <property><name>yarn.scheduler.capacity.root.prod.reports.maximum-capacity</name><value>-1</value></property>
  <property><name>yarn.scheduler.capacity.root.dev.capacity</name><value>27.5</value></property>
  <property><name>yarn.scheduler.capacity.root.dev.maximum-capacity</name><value>50</value></property>
  <property><name>yarn.scheduler.capacity.root.dev.user-limit-factor</name><value>2</value></property>
  <property><name>yarn.scheduler.capacity.root.dev.minimum-user-limit-percent</name><value>25</value></property>
  <property><name>yarn.scheduler.capacity.root.dev.max-parallel-apps</name><value>${dev.apps}</value></property>
  <property><name>yarn.scheduler.capacity.root.dev.ordering-policy</name><value>fair</value></property>
  <property><name>yarn.scheduler.capacity.root.dev.acl_submit_applications</name><value> staff</value></property>
  <property><name>yarn.scheduler.capacity.root.dev.maximum-application-lifetime</name><value>3600</value></property>
  <property><name>yarn.scheduler.capacity.root.people.capacity</name><value>12.5</value></property>
  <property><name>yarn.scheduler.capacity.root.people.auto-create-child-queue.enabled</name><value>true</value></property>
  <property><name>yarn.scheduler.capacity.root.people.leaf-queue-template.capacity</name><value>10</value></property>
  <property><name>yarn.scheduler.capacity.root.people.leaf-queue-template.maximum-capacity</name><value>40</value></property>
  <property><name>yarn.scheduler.capacity.root.old.capacity</name><value>5</value></property>
  <property><name>yarn.scheduler.capacity.queue-mappings</name><value>u:cron:etl,g:staff:dev,u:bo:gone,u:%user:people.%user</value></property>
  <property><name>yarn.scheduler.capacity.queue-mappings-override.enable</name><value>false</value></property>
</configuration>
