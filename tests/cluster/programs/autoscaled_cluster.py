"""Ray's autoscaler, with nodes that are local processes, and a job submitted in the same way as by KubeRay.

The head has cores, and initially there is no worker node. Each worker node's GPU is simulated by its CPU.
"""

import json
import shutil
import sys

import psutil
import yaml

from tests.support.private_network import RAY, ClusterHarness, wait_until

HEAD_ID = "f" * 51 + "00000"
S3_PORT = 8333
AUTOSCALER_CONFIG = {
    "cluster_name": "test",
    "max_workers": 2,
    "idle_timeout_minutes": 0.1,
    "upscaling_speed": 1.0,
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "head_node_id": HEAD_ID,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 2}, "node_config": {}, "max_workers": 0},
        "gpu": {
            "resources": {"CPU": 1, "GPU": 1, "object_store_memory": 100_000_000},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 2,
        },
    },
    # Ray has no defaults for this provider.
    "auth": {},
    "docker": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    "initialization_commands": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
    "head_start_ray_commands": [],
    "worker_start_ray_commands": [],
}

harness = ClusterHarness(sys.argv[1], RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", SWEEP_GPU_DEVICE="cpu")
directory, observations = harness.directory, harness.observations


def start_head():
    (directory / "autoscaler.yaml").write_text(yaml.safe_dump(AUTOSCALER_CONFIG))
    resources = ["--num-cpus=2", "--num-gpus=0", "--object-store-memory=100000000"]
    return harness.start_process(
        *[RAY, "start", "--head", *resources, "--autoscaling-config=autoscaler.yaml"],
        log_name="head",
        RAY_FAKE_CLUSTER="1",
        RAY_enable_autoscaler_v2="1",
        RAY_CLOUD_INSTANCE_ID=HEAD_ID,
        RAY_OVERRIDE_NODE_ID_FOR_TESTING=HEAD_ID,
    )


def start_seaweedfs():
    (directory / "s3").mkdir()
    credentials = [{"accessKey": "test", "secretKey": "test"}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = [
        "-ip=127.0.0.1",
        "-dir=s3",
        "-master.volumeSizeLimitMB=16",
        "-master.telemetry=false",
        "-s3.config=s3.json",
    ]
    harness.start_process("weed", "server", "-s3", *options, log_name="weed")


head = start_head()
observations["uses_s3"] = shutil.which("weed") is not None
if observations["uses_s3"]:
    start_seaweedfs()

# These imports follow the harness, whose variables Ray reads on import, and overlap the servers' start-up.
import ray  # noqa: E402

from analysis.run_store.filesystem import FileStore  # noqa: E402
from search_spaces.filesystem import open_filesystem  # noqa: E402
from tests.support.helpers import build_command  # noqa: E402


def create_bucket():
    """Return the URI of a run directory in a new bucket."""
    wait_until(lambda: any(connection.laddr.port == S3_PORT for connection in psutil.net_connections()))
    uri = f"s3://runs/toys?endpoint_override=127.0.0.1:{S3_PORT}&scheme=http&region=us-east-1"
    filesystem, _ = open_filesystem(f"{uri}&allow_bucket_creation=true")
    filesystem.create_dir("runs")
    return uri


def count_worker_nodes():
    return sum(node["Alive"] and "GPU" in node["Resources"] for node in ray.nodes())


def read_heartbeat():
    return store.read("driver.json", json.loads)


def wait_during_job(condition):
    wait_until(lambda: condition() or job.poll() is not None)
    assert job.poll() is None, "the submitted job ended early"


assert head.wait() == 0
ray.init("127.0.0.1:6379", log_to_driver=False)
store = FileStore(create_bucket() if observations["uses_s3"] else directory / "run")
node_counts = observations["node_counts"] = [count_worker_nodes()]

arguments = ["run", directory / "study.yaml", "--trials", 0, "--seeds", 2, "--out", store.location]
job = harness.start_process(
    RAY, "job", "submit", "--address=http://127.0.0.1:8265", "--", *build_command(*arguments), log_name="job"
)
wait_during_job(lambda: count_worker_nodes() == 2 and len(read_heartbeat()["training"]) == 2)
node_counts.append(count_worker_nodes())

(directory / "gate").unlink()
wait_during_job(lambda: count_worker_nodes() == 1)
node_counts.append(count_worker_nodes())
observations["heartbeat_after_scale_down"] = read_heartbeat()

(directory / "straggler-gate").unlink()
observations["job"] = job.wait(300), harness.read_log("job")
harness.run_cli("resume", *arguments)  # This overlaps the last node's idle timeout.
wait_until(lambda: count_worker_nodes() == 0)
node_counts.append(count_worker_nodes())
observations["hardware"] = store.read("run.json", json.loads)["hardware"]
harness.save_observations()
