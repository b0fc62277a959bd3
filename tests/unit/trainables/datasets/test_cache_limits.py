"""The cache recomputes corrupt files, and evicts files beyond its size limit."""

import subprocess
import sys

import numpy as np
import pytest

from tests.support.dataset_files import read_pair, write_labelled_images
from trainables.datasets import cache, cache_eviction

LEASE_SCRIPT = """
import pathlib, sys
from trainables.datasets.cache_eviction import lease_file
lease_file(pathlib.Path(sys.argv[1]))
print("leased", flush=True)
input()
"""


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return cache.get_cache_directory()


def reset_process_state():
    """Release this process's leases and forget validated checksums, as a new process would."""
    cache_eviction._get_lease.cache_clear()
    cache._is_valid.cache_clear()


@pytest.mark.parametrize("suffix", ["npy", "json"])
def test_corrupt_cache_files_are_recomputed(tmp_path, cache_directory, suffix):
    for name in "ab":
        write_labelled_images(tmp_path / name, "{c}/{i}.png", 21)
    read_pair(tmp_path / "a", tmp_path / "b")
    originals = {path: path.read_bytes() for path in cache_directory.glob(f"*.{suffix}")}
    assert originals
    corruptions = {
        "truncated": lambda content: content[: len(content) // 2],
        "empty": lambda content: b"",
        "one byte changed": lambda content: content[:-30] + b"?" + content[-29:],
    }
    for description, corrupt in corruptions.items():
        for path, content in originals.items():
            path.write_bytes(corrupt(content))
        reset_process_state()
        read_pair(tmp_path / "a", tmp_path / "b")
        assert {path: path.read_bytes() for path in originals} == originals, description


def test_corrupt_weights_are_fetched_again(cache_directory):
    name = "ba7816bf8f01cfea414140de.safetensors"  # The SHA-256 prefix of b"abc".
    cache.fetch_files([name], lambda _: [b"ab"])
    cache.fetch_files([name], lambda _: [b"abc"])
    cache.fetch_files([name], lambda _: [b"never requested"])
    assert (cache_directory / name).read_bytes() == b"abc"


def test_eviction_deletes_least_recently_used_files_without_a_lease(cache_directory, monkeypatch):
    def store_array(name):
        cache.store_chunks([np.zeros(1000, np.uint8)], (1000,), np.dtype(np.uint8), name)

    monkeypatch.setenv("SWEEP_CACHE_GB", "4e-6")  # The capacity for three arrays.
    for name in "abcde":
        store_array(name)
    assert len(list(cache_directory.glob("*.npy"))) == 5
    reset_process_state()
    command = [sys.executable, "-c", LEASE_SCRIPT, cache_directory / "b.npy"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "leased\n"
        assert all(map(cache.has_array, "cdea"))
        reset_process_state()
        store_array("f")
        process.communicate("\n")
    assert {path.stem for path in cache_directory.glob("*.npy")} == {"a", "b", "f"}
