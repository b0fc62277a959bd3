"""A run under Ray's autoscaler, from a cluster with no worker node to the report."""

import pytest

from tests.support.helpers import needs_namespaces, write_study
from tests.support.private_network import run_in_namespaces

pytestmark = [pytest.mark.slow, needs_namespaces]

STRAGGLER_MODULE = """
import time
from contextlib import suppress
from pathlib import Path

from toys import Toy


class Straggler(Toy):
    def update(self, batch):
        directory = Path(self.settings.gate).parent
        if batch.step == 12:
            with suppress(FileExistsError):
                (directory / "straggler-chosen").touch(exist_ok=False)
                while (directory / "straggler-gate").exists():
                    time.sleep(0.1)
        return super().update(batch)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Every job blocks while `gate` exists, and one job of `straggler` while `straggler-gate` does."""
    directory = tmp_path_factory.mktemp("autoscaler")
    (directory / "straggler.py").write_text(STRAGGLER_MODULE)
    (directory / "gate").touch()
    (directory / "straggler-gate").touch()
    write_study(
        directory,
        {"gate": str(directory / "gate")},
        define={
            "source-only": "toys:Baseline",
            "toy": "toys:Toy",
            "child": "toys:Child",
            "straggler": "straggler:Straggler",
        },
        methods=["straggler"],
        hypotheses={},
    )
    return run_in_namespaces("autoscaled_cluster", directory)


def test_run_waits_for_gpu_node_instead_of_using_head_cores(cluster):
    exit_status, output = cluster["job"]
    assert exit_status == 0, output
    assert "Waiting for the autoscaler" in output
    assert "Training on 1 CPU core, 1 GPU (type unknown) on 1 node." in output


def test_cluster_scales_up_and_releases_idle_node_during_last_job(cluster):
    assert cluster["node_counts"] == [0, 2, 1, 0]
    heartbeat = cluster["heartbeat_after_scale_down"]
    assert (heartbeat["done"], heartbeat["total"]) == (3, 4)
    assert cluster["hardware"] == "2 CPU cores, 2 GPUs (type unknown) on 2 nodes"


def test_submitted_job_runs_on_s3_and_resumes(cluster):
    exit_status, output = cluster["resume"]
    assert exit_status == 0 and "(4 of 4 jobs done)" in output
    if not cluster["uses_s3"]:
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    _, job_output = cluster["job"]
    assert "Report: s3://runs/toys/report.html" in job_output
