"""Another job on the cluster. For each line, it holds that many CPUs and prints what the autoscaler is told."""

import json
import os
import sys

import ray
from ray._raylet import GcsClient
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.core.generated.autoscaler_pb2 import NodeStatus


@ray.remote(num_cpus=1)
class Holder:
    def ready(self):
        pass


def view(client):
    state = get_cluster_resource_state(client)
    bundles = [each.resources_bundle for gang in state.pending_gang_resource_requests for each in gang.requests]
    nodes = [node for node in state.node_states if node.status != NodeStatus.DEAD and node.total_resources.get("CPU")]
    return {
        "demand": [[bundle["CPU"], int(bundle["memory"]) >> 20] for bundle in bundles],
        "reserved": sum(group["state"] == "CREATED" for group in ray.util.placement_group_table().values()),
        "idle": [node.status == NodeStatus.IDLE for node in nodes],
    }


if __name__ == "__main__":
    ray.init(log_to_driver=False, logging_level="ERROR")
    gcs, holders = GcsClient(os.environ["RAY_ADDRESS"]), []
    for line in sys.stdin:
        wanted = int(line) if line.strip() else len(holders)
        while len(holders) > wanted:
            ray.kill(holders.pop())
        while len(holders) < wanted:
            holders.append(Holder.remote())
            ray.get(holders[-1].ready.remote())
        print(f"view {json.dumps(view(gcs))}", flush=True)
