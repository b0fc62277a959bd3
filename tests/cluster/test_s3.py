"""A run directory on S3: outages, invalid URIs, and credentials in the URI."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from analysis.run_store.filesystem import FileStore
from search_spaces import filesystem
from search_spaces.redaction import remove_credentials
from sweep.config.options import RunOptions
from sweep.driver.summary import publish_results
from tests.support.helpers import run_in_process, write_study
from tests.support.s3_server import ACCESS_KEY, SECRET_KEY, serve_s3
from trainables.execution.checkpoint_transfer import download_checkpoint, upload_checkpoint


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with serve_s3() as server:
        yield server


def assert_no_credentials(text):
    assert ACCESS_KEY not in text and SECRET_KEY not in text


def save_checkpoint(uri, content):
    with upload_checkpoint(uri) as directory:
        Path(directory, "state.pt").write_bytes(content)


def test_driver_and_worker_writes_survive_an_outage(server):
    store = FileStore(server.get_uri("run"))
    checkpoint_uri = store.get_uri("checkpoint")
    server.rejections_per_key = 2
    with ThreadPoolExecutor() as pool:
        worker_write = pool.submit(save_checkpoint, checkpoint_uri, b"weights")
        store.write("record.json", "{}")
        worker_write.result()
    assert server.rejection_counts == {"run/record.json": 2, "run/checkpoint/state.pt": 2}
    assert server.objects["run/record.json"] == b"{}"
    with download_checkpoint(checkpoint_uri) as directory:
        assert Path(directory, "state.pt").read_bytes() == b"weights"


def test_driver_and_worker_writes_use_the_configured_retry_limit(server, monkeypatch):
    # The SDK waits a random time of up to 2**n seconds, capped at 20. pyarrow's default stops after 6 seconds.
    mean_delays = [min(2**retry, 20) / 2 for retry in range(filesystem.S3_MAX_ATTEMPTS - 1)]
    assert sum(mean_delays) > 60

    monkeypatch.setattr(filesystem, "S3_MAX_ATTEMPTS", 1)
    store = FileStore(server.get_uri("run"))
    server.rejections_per_key = 1
    with pytest.raises(OSError, match="SERVICE_UNAVAILABLE"):
        store.write("record.json", "{}")
    with pytest.raises(OSError, match="SERVICE_UNAVAILABLE"):
        save_checkpoint(store.get_uri("checkpoint"), b"weights")


def test_credentials_appear_in_no_message_or_stored_file(server, run_cli, capsys, tmp_path):
    uri = server.get_uri("run")
    output = run_cli("status", uri, status=2)
    study = write_study(tmp_path, methods=["toy", "child"], hypotheses={})
    publish_results(run_in_process(study, uri, seeds=2, trials=0))
    output += capsys.readouterr().out + run_cli("status", uri)
    for key in [key for key in server.objects if "/checkpoints/" in key]:
        server.objects[key] = b"corrupt"
    output += run_cli("export", uri, "--no-onnx", "--out", tmp_path / "model", status=2)
    run_in_process(study, uri, seeds=2, trials=0, set={"child.steps": 8})
    output += capsys.readouterr().out

    assert "is not a run directory" in output and "Report: s3://bucket/run/report.html" in output
    assert "; retraining stripes toy" in output  # The driver recognized the checkpoint from its redacted URI.
    assert_no_credentials(output)
    assert_no_credentials(b"".join(server.objects.values()).decode(errors="replace"))


def test_printed_location_keeps_the_endpoint_and_drops_the_credentials():
    uri = f"s3://{ACCESS_KEY}:{SECRET_KEY}@bucket/run/?endpoint_override=127.0.0.1:9&scheme=http"
    assert FileStore(uri).location == "s3://bucket/run?endpoint_override=127.0.0.1:9&scheme=http"
    arguments = shlex.split(RunOptions(study="methods", out=uri, no_images=True).format_command())
    assert arguments[-3:] == [
        "--out",
        "s3://bucket/run/?endpoint_override=127.0.0.1:9&scheme=http",
        "--no-images",
    ]


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        (f"s3://{ACCESS_KEY}:a/{SECRET_KEY}@bucket/run?", "percent-encode"),
        (f"s3://bucket/run?secret_key={SECRET_KEY}&", "Unexpected query parameter"),
        (f"s4://{ACCESS_KEY}:{SECRET_KEY}@bucket/run?", "Unrecognized filesystem"),
        ("s3://?", "names no bucket"),
    ],
)
def test_invalid_uri_is_bad_input_that_shows_no_credentials(run_cli, server, uri, expected):
    uri += server.get_uri("run").partition("?")[2]
    output = run_cli("--verbose", "run", "hypotheses", "--out", uri, status=2)
    assert "Traceback" in output and expected in output.splitlines()[-1]
    assert_no_credentials(output)


def test_access_denied_is_not_retried(server):
    store = FileStore(server.get_uri("run").replace(ACCESS_KEY, "AKIAOTHER"))
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        store.exists("run.json")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s3://k:s@bucket/run@2", "s3://bucket/run@2"),
        ("s3://bucket/run@2", "s3://bucket/run@2"),
        ("at 'https://token@host/a', mail a@b.org", "at 'https://host/a', mail a@b.org"),
        ("s3://b/r?access_key=k&scheme=http", "s3://b/r?scheme=http"),
    ],
)
def test_remove_credentials_keeps_the_rest_of_a_uri(text, expected):
    assert remove_credentials(text) == expected
