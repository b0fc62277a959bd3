"""The files in deploy/, as far as they can be checked without AWS, Kubernetes or Slurm."""

import subprocess
from importlib.metadata import requires

import yaml
from packaging.requirements import Requirement
from ray.autoscaler._private.util import validate_config

from tests.support.helpers import ROOT


def test_launcher_config_matches_ray_schema_and_names_an_image_for_every_node():
    config = yaml.safe_load((ROOT / "deploy/ray-cluster.yaml").read_text())
    validate_config(config)
    node_types = config["available_node_types"]
    assert config["head_node_type"] in node_types
    assert all("ImageId" in node_type["node_config"] for node_type in node_types.values())


def test_kuberay_job_has_token_authentication_and_a_valid_command(run_cli, tmp_path):
    job = yaml.safe_load((ROOT / "deploy/kuberay-job.yaml").read_text())["spec"]
    assert job["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    specifiers = {
        requirement.name: requirement.specifier for requirement in map(Requirement, requires("sweep"))
    }
    assert job["rayClusterSpec"]["rayVersion"] in specifiers["ray"]
    arguments = job["entrypoint"].removeprefix("python -m sweep").split()
    output = run_cli(*arguments, "--budget", "smoke", "--out", tmp_path / "run", "--dry-run")
    assert "Nothing was trained" in output


def test_slurm_script_forwards_its_core_count_and_requeues_before_the_time_limit(tmp_path):
    # Each stub records its arguments. `srun` also sends Slurm's warning signal, and waits for the requeue.
    stubs = {"srun": "kill -USR1 $PPID; until [ -e scontrol.txt ]; do sleep 0.1; done", "scontrol": ""}
    for name, body in stubs.items():
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" > {name}.txt\n{body}\n')
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", "SLURM_CPUS_PER_TASK": "16", "SLURM_JOB_ID": "7"}
    script = ROOT / "deploy/slurm.sbatch"
    subprocess.run(["bash", script, "hypotheses"], env=environment, cwd=tmp_path, timeout=60)
    assert "#SBATCH --signal=B:USR1@" in script.read_text()
    assert (tmp_path / "srun.txt").read_text() == "--cpus-per-task=16 python -m sweep run hypotheses\n"
    assert (tmp_path / "scontrol.txt").read_text() == "requeue 7\n"
