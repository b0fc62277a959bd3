"""A Ray head and three worker nodes, each in its own network and mount namespace, on an isolated bridge."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

import psutil

from tests.support.private_network import RAY, ROOT, ClusterHarness, run_ip_commands, wait_until

HEAD_IP = "10.8.0.1"
HEAD_ADDRESS = f"{HEAD_IP}:6379"
RAY_START = [
    RAY,
    "start",
    "--block",
    "--disable-usage-stats",
    "--object-store-memory=100000000",
    "--include-log-monitor=false",
]

harness = ClusterHarness(
    sys.argv[1],
    XDG_CACHE_HOME=f"{sys.argv[1]}/private/cache",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",
    RAY_health_check_period_ms="500",
    RAY_health_check_initial_delay_ms="1000",
)
directory, observations = harness.directory, harness.observations
run_ip_commands("link add bridge type bridge", f"addr add {HEAD_IP}/24 dev bridge", "link set bridge up")
head_options = ["--head", "--num-cpus=0", "--include-dashboard=0", f"--node-ip-address={HEAD_IP}"]
head = harness.start_process(*RAY_START, *head_options, log_name="head")

# These imports follow the harness, whose variables Ray reads on import, and overlap the head's start-up.
import numpy as np  # noqa: E402

from sweep.cluster.address import route_feature_extraction  # noqa: E402
from sweep.config.options import RunOptions  # noqa: E402
from tests.support.helpers import prepare_study  # noqa: E402
from trainables.datasets.features.extraction import FeatureExtractor  # noqa: E402


def start_node(number, core_count, device="cpu"):
    """Start the node 10.8.0.`number`, whose one simulated GPU is the torch device `device`.

    It sees neither the driver's private directory, which has the data and the study, nor `trainables`.
    """
    script = f"""
        mount -t tmpfs none {directory}/private; mount -t tmpfs none {ROOT}/trainables
        export SWEEP_GPU_DEVICE={device} CUDA_VISIBLE_DEVICES=99; ip link set lo up; touch up{number}
        until ip link show node{number}; do sleep 0.1; done
        ip addr add 10.8.0.{number}/24 dev node{number}; ip link set node{number} up; exec "$@"
    """
    options = [
        f"--num-cpus={core_count}",
        "--num-gpus=1",
        f"--address={HEAD_ADDRESS}",
        f"--node-ip-address=10.8.0.{number}",
    ]
    node = harness.start_process(
        "unshare",
        "--net",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        *RAY_START,
        *options,
        log_name=f"node{number}",
    )
    wait_until((directory / f"up{number}").exists)
    run_ip_commands(
        f"link add port{number} type veth peer name node{number} netns {node.pid}",
        f"link set port{number} master bridge up",
    )
    wait_until(lambda: "Ray runtime started" in harness.read_log(f"node{number}"))
    return node


def count_trials(node):
    trial_count = 0
    for process in psutil.Process(node.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).startswith(("ray::stripes", "ray::JobActor")):
                trial_count += 1
    return trial_count


def kill_node(node):
    root_process = psutil.Process(node.pid)
    for process in [*root_process.children(recursive=True), root_process]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def run_scenario(scenario, out, *options, concurrently=lambda: None):
    """Run the study on the cluster with `--out out`, while another thread calls `concurrently`."""
    arguments = ["run", directory / "private/study.yaml", "--trials", 0, "--seeds", 2]
    arguments += ["--address", HEAD_ADDRESS, "--out", directory / out, *options]
    with ThreadPoolExecutor() as pool:
        future = pool.submit(concurrently)
        harness.run_cli(scenario, *arguments)
        future.result()


def wait_during(scenario, condition):
    wait_until(lambda: condition() or scenario in observations)
    assert scenario not in observations, f"the scenario {scenario} ended early"


def send_sigterm():
    wait_during("sigterm", lambda: "Training on" in harness.read_log("sigterm"))
    os.kill(os.getpid(), signal.SIGTERM)


def replace_node(old_node):
    """While jobs block on the gate file, add a node, wait until it has a trial, and kill `old_node`."""
    try:
        wait_during("node-loss", lambda: count_trials(old_node) == 2)
        new_node = start_node(3, core_count=1)
        wait_during("node-loss", lambda: "quarantined" in harness.read_log("node-loss"))
        wait_during("node-loss", lambda: any(directory.glob("run/jobs/*.json")))
        wait_during("node-loss", lambda: count_trials(new_node) == 1)
        observations["trial_counts"] = [count_trials(node) for node in (head, old_node, new_node)]
        kill_node(old_node)
    finally:
        (directory / "gate").unlink()


def measure_feature_error():
    """Return the largest difference between the cluster's features and those computed in this process."""
    options = {"study": str(directory / "private/frozen.yaml"), "address": HEAD_ADDRESS}
    with (
        patch.object(FeatureExtractor, "compute", None),  # Computing on the driver would raise.
        harness.redirect_output("features"),
        route_feature_extraction(RunOptions(**options)),
    ):
        (prepared_task,) = prepare_study(**options).tasks.values()
    pair = prepared_task.pair
    images = np.load(pair.select_inputs(["pixels"]).get_array_path("source_train"))
    features = np.load(pair.task.get_array_path("source_train"))
    return float(abs(FeatureExtractor(pair.task).compute(images) - features[:, 0]).max())


wait_until(lambda: "Ray runtime started" in harness.read_log("head"))
run_scenario("no-node", "no-node")

# A node sees only the mounts that exist when it starts.
(directory / "disk").mkdir()
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=310k", "none", directory / "disk"], check=True)
start_node(4, core_count=1, device="cuda")
run_scenario("unusable-gpu", "unusable-gpu")
run_scenario("unshared-directory", "private/run")
run_scenario("sigterm", "sigterm", concurrently=send_sigterm)
run_scenario("full-disk", "disk/run", "--gpus-per-trial", 0)
shutil.copytree(directory / "disk/run", directory / "full-disk-copy")

working_node = start_node(2, core_count=3)
observations["features"] = measure_feature_error(), harness.read_log("features")
(directory / "gate").touch()
run_scenario("node-loss", "run", "--gpus-per-trial", 0.5, concurrently=lambda: replace_node(working_node))
harness.save_observations()
