"""Drives a standby and an active ResourceManager with yarn-api-client, as the owner of one running application."""

import os
import sys
from pathlib import Path
from typing import Any

from yarn_api_client import ResourceManager
from yarn_api_client.base import BaseYarnAPI
from yarn_api_client.hadoop_conf import check_is_active_rm

standby, active, app = sys.argv[1:]
ca = os.environ["CA"]


def bearer(request: Any) -> Any:
    request.headers["Authorization"] = "Bearer " + os.environ["TOKEN"]
    return request


def expect(got: Any, **wanted: Any) -> None:
    assert {field: got[field] for field in wanted} == wanted, got


# The client finds the active one in a list, or in yarn-site.xml.
rm = ResourceManager([standby, active], auth=bearer, verify=ca)
assert rm.get_active_endpoint() == active
site = {
    "yarn.http.policy": "HTTPS_ONLY",
    "yarn.resourcemanager.ha.rm-ids": "rm1,rm2",
    "yarn.resourcemanager.webapp.https.address.rm1": standby.removeprefix("https://"),
    "yarn.resourcemanager.webapp.https.address.rm2": active.removeprefix("https://"),
}
properties = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in site.items())
Path(os.environ["HADOOP_CONF_DIR"], "yarn-site.xml").write_text(f"<configuration>{properties}</configuration>")
assert ResourceManager(auth=bearer, verify=ca).get_active_endpoint() == active
assert not check_is_active_rm(active, verify=ca), "it needs a token"

expect(BaseYarnAPI(standby, verify=ca).request("/ws/v1/cluster/info").data["clusterInfo"], haState="STANDBY", id=0)
expect(rm.cluster_information().data["clusterInfo"], haState="ACTIVE", rmStateStoreName="etcd")
expect(rm.cluster_metrics().data["clusterMetrics"], appsRunning=1, reservedMB=0, containersReserved=0)
expect(rm.cluster_nodes().data["nodes"]["node"][0], id="n1", numContainers=1)
expect(rm.cluster_node("n1").data["node"], state="RUNNING", usedMemoryMB=64)
queue = rm.cluster_scheduler_queue("a")
expect(queue, numApplications=1)
expect(rm.cluster_queue_partition(queue, ""), absoluteCapacity=50)

(listed,) = rm.cluster_applications(states=["RUNNING"], name="job", de_selects=["resourceRequests"]).data["apps"]["app"]
assert listed["id"] == app and "resourceRequests" not in listed, listed
expect(rm.cluster_application(app).data["app"], user="ana", masterNodeId="n1")
expect(rm.cluster_application_attempts(app).data["appAttempts"]["appAttempt"][0], id=1, nodeId="n1")
expect(rm.cluster_application_statistics(states=["RUNNING"]).data["appStatInfo"]["statItem"][0], count=1)

expect(rm.cluster_change_application_queue(app, "b").data, queue="root.b")
expect(rm.cluster_get_application_queue(app).data, queue="root.b")
expect(rm.cluster_change_application_priority(app, 4).data, priority=4)
expect(rm.cluster_get_application_priority(app).data, priority=4)
expect(rm.cluster_application_state(app).data, state="RUNNING")
expect(rm.cluster_application_kill(app).data, state="RUNNING")  # until its node has stopped the master
