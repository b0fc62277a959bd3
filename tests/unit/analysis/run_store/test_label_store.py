"""Reading a label log that another process appends to."""

from analysis.run_store.filesystem import FileStore
from analysis.run_store.label_store import LabelChange, LabelLogEntry, LabelStore


def test_refresh_rereads_the_log_only_after_an_append(tmp_path):
    label_store = LabelStore(FileStore(tmp_path), "labels", initial_entries=[LabelLogEntry(command="run")])
    state = label_store.read()
    assert label_store.refresh(state) is state

    change = LabelChange(image_id="a", path="a.png", label="cat")
    LabelStore(FileStore(tmp_path), "labels").append(LabelLogEntry(command="score", changes=[change]))
    assert label_store.refresh(state).labels["a"].label == "cat"
