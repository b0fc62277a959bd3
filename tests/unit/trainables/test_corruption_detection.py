"""Corruption of cached arrays, features and checkpoints is detected, and eviction skips files in use."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

from tests.support.helpers import have_equal_weights
from trainables.datasets import cache, cache_eviction
from trainables.datasets.features.vector_table import VectorTable
from trainables.training import checkpoint


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return cache.get_cache_directory()


def test_array_checksum_covers_every_block(cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "BLOCK_BYTES", 16)  # So that the array has thousands of blocks.
    name = cache.store_array(np.ones(50_000, np.uint8))
    assert cache.has_array(name)
    with (cache_directory / f"{name}.npy").open("r+b") as file:
        file.seek(-cache.CHECKSUM_BYTES - 1, os.SEEK_END)
        file.write(b"\0")
    cache._is_valid.cache_clear()
    assert not cache.has_array(name)


@pytest.mark.parametrize("fill", [b"\0", b"\xff"])
def test_corrupt_feature_store_never_returns_wrong_vector(cache_directory, fill):
    generator = np.random.default_rng(0)
    vectors = {generator.bytes(32): generator.bytes(6000) for _ in range(12)}
    table = VectorTable("features")
    table.write(vectors)
    content, lost_counts = table.path.read_bytes(), set()
    for start in (16, 100, *range(0, len(content) - 700, 1300)):
        table.path.write_bytes(content[:start] + fill * 700 + content[start + 700 :])
        valid = table.read(list(vectors))
        assert valid.items() <= vectors.items()
        lost_counts.add(len(vectors) - len(valid))
        table.write({key: vectors[key] for key in vectors.keys() - valid.keys()})
        assert table.read(list(vectors)).items() <= vectors.items()
    assert {1, len(vectors)} <= lost_counts


def test_no_flipped_bit_in_checkpoint_changes_weights(tmp_path):
    path, weights = tmp_path / "state.pt", {"weight": torch.arange(1.0, 9.0)}
    checkpoint.write(str(path), {"format": checkpoint.FORMAT, "weights": weights})
    content, rejected_count = path.read_bytes(), 0
    for index in range(len(content)):
        corrupt = bytearray(content)
        corrupt[index] ^= 0x10
        path.write_bytes(corrupt)
        try:
            assert have_equal_weights(checkpoint.read(str(path))["weights"], weights)
        except checkpoint.UnreadableCheckpointError:
            rejected_count += 1
    assert rejected_count > 200


def test_eviction_skips_temporary_file_created_while_it_runs(cache_directory, monkeypatch):
    monkeypatch.setenv(cache_eviction.LIMIT_VARIABLE, "0")
    cache.store_array(np.ones(10))
    written, evicted, survived = threading.Event(), threading.Event(), []

    def write_temporary_file():
        with cache.reserve_temporary_path() as path:
            path.write_bytes(b"in use")
            written.set()
            evicted.wait(10)
            survived.append(path.exists())

    writer = threading.Thread(target=write_temporary_file)
    read_leases = cache_eviction._collect_leased_names

    def start_writer_after_reading_leases(directory):
        names = read_leases(directory)
        writer.start()
        written.wait(0.3)
        return names

    monkeypatch.setattr(cache_eviction, "_collect_leased_names", start_writer_after_reading_leases)
    cache_eviction.evict_files(cache_directory)
    evicted.set()
    writer.join()
    assert survived == [True]


def test_concurrent_processes_share_cache_with_zero_limit(cache_directory):
    program = (
        "import os, numpy as np; from trainables.datasets import cache\n"
        "for index in range(150):\n"
        "    array = np.array([os.getpid(), index])\n"
        "    assert (cache.load_array(cache.store_array(array)) == array).all()\n"
    )
    environment = os.environ | {cache_eviction.LIMIT_VARIABLE: "0"}
    processes = [subprocess.Popen([sys.executable, "-c", program], env=environment) for _ in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
