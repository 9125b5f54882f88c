<?xml version="1.0"?>
<allocations>
  <queue name="root">
    <weight>1.0</weight>
    <queue name="etl">
      <weight>2.5</weight>
      <minResources>4096 mb,2vcores</minResources>
      <maxResources>vcores=16, memory-mb=30720, yarn.io/gpu=2</maxResources>
      <schedulingPolicy>FIFO</schedulingPolicy>
      <aclSubmitApps>cron ops</aclSubmitApps>
      <allowPreemptionFrom>false</allowPreemptionFrom>
      <minSharePreemptionTimeout>10</minSharePreemptionTimeout>
    </queue>
    <queue name="research">
      <maxResources>90000 mb, 0 vcores</maxResources>
      <schedulingPolicy>fair</schedulingPolicy>
      <queue name="vision"><maxAMShare>-1.0f</maxAMShare><maxResources>50%</maxResources></queue>
      <pool name="speech"><maxRunningApps>3</maxRunningApps></pool>
    </queue>
    <queue name="people" type="parent">
      <maxChildResources>8192 mb,4 vcores</maxChildResources>
    </queue>
  </queue>
  <user name="ana"><maxRunningApps>30</maxRunningApps></user>
  <userMaxAppsDefault>5</userMaxAppsDefault>
  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
  <defaultFairSharePreemptionTimeout>60</defaultFairSharePreemptionTimeout>
  <defaultFairSharePreemptionThreshold>0.8</defaultFairSharePreemptionThreshold>
  <queuePlacementPolicy>
    <rule name="specified" create="false"/>
    <rule name="primaryGroup" create="false"/>
    <rule name="nestedUserQueue"><rule name="default" queue="people"/></rule>
    <rule name="reject"/>
  </queuePlacementPolicy>
</allocations>
