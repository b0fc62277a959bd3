"""The actor that hosts jobs, without a Ray cluster."""

import pickle
import sys

from trainables.execution.actor import JobActor
from trainables.execution.messages import Launch
from trainables.user_code.pinning import unpin_modules


def test_modules_that_unpickling_imports_run_their_pinned_text(tmp_path, monkeypatch):
    module_file = tmp_path / "job_options.py"
    module_file.write_text("class Options:\n    version = 'hashed'\n")
    monkeypatch.syspath_prepend(tmp_path)
    from job_options import Options

    modules = {"job_options": module_file.read_bytes()}
    pickled = pickle.dumps(Launch("unused:Trainable", {"options": Options()}))
    # The file is edited before a new worker imports it.
    module_file.write_text("class Options:\n    version = 'edited since'\n")
    del sys.modules["job_options"]

    actor = JobActor.__new__(JobActor)
    actor.setup({})
    try:
        actor.assign_job(modules, pickled, set_process_title=print)
        assert sys.modules.pop("job_options").Options.version == "hashed"
    finally:
        unpin_modules()
