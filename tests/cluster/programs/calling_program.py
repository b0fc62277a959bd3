"""A program that starts a child process while it runs study.yaml, and then starts Ray again for its own Tuner."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import psutil
from ray._private.accelerators import AppleGPUAcceleratorManager

from sweep.cli import app
from tests.cluster.programs.custom_tuner import compute_scores
from tests.support.private_network import wait_until

children = []
observations = {}


def start_child_during_run():
    wait_until(lambda: any(Path("out").glob("jobs/*.json")))
    children.append(subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))


# Ray reports a Mac's GPU as a `GPU` resource, with no accelerator type if it cannot identify the chip.
AppleGPUAcceleratorManager.get_current_node_num_accelerators = staticmethod(lambda: 1)
threading.Thread(target=start_child_during_run, daemon=True).start()
sys.argv = ["sweep", "run", "study.yaml", "--out", "out", "--trials", "0", "--seeds", "2"]
try:
    app.main()
except SystemExit as system_exit:
    observations["exit_status"] = system_exit.code
finally:
    live_children = [child for child in psutil.Process().children() if child.status() != "zombie"]
    observations["children"] = [child.name() for child in live_children]
    for child in children:
        child.kill()

tuner_directory = Path("tuner").absolute()
tuner_directory.mkdir()
observations["scores"] = compute_scores(tuner_directory)
Path("program.json").write_text(json.dumps(observations))
