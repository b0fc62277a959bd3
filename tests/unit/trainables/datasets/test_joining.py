"""Joining several source domains by class name."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

from sweep.config.options import RunOptions
from tests.support.dataset_files import (
    get_labels_by_name,
    read_domain,
    read_pair,
    save_table,
    write_labelled_images,
    write_noise_images,
)
from tests.support.helpers import prepare_study
from trainables.datasets.joining import join_sources
from trainables.datasets.preparation import decode_pair
from trainables.datasets.settings import DataSettings


def get_classes_by_image(pair, split):
    """Map the bytes of each source image in `split` to its normalized class name."""
    images, labels = (np.load(pair.task.get_array_path(f"{part}_{split}")) for part in ("source", "labels"))
    names = [pair.task.classes[label].lower().replace("_", " ") for label in labels]
    return {image.tobytes(): name for image, name in zip(images, names, strict=True)}


@pytest.fixture
def domains(tmp_path):
    write_labelled_images(tmp_path / "a", "{c}/{i}.png", 21, ("ant", "honey bee", "moth"))
    for split in ("train", "test"):
        write_labelled_images(tmp_path / "b", split + "/{c}/{i}.png", 20, ("Honey_Bee", "wasp"))
    write_labelled_images(tmp_path / "c", count=20)
    return [tmp_path / name for name in "abc"]


def test_joined_splits_are_the_union_of_each_sources_splits(domains):
    a, b, c = domains
    pair = decode_pair(
        join_sources([read_domain(a), read_domain(b)]), read_domain(c), DataSettings(image_size=8)
    )
    assert pair.task.classes == ("ant", "honey bee", "moth", "wasp")
    for split in ("train", "validate"):
        assert get_classes_by_image(pair, split) == get_classes_by_image(
            read_pair(a, c), split
        ) | get_classes_by_image(read_pair(b, c), split)


def test_options_and_studies_accept_several_sources(domains, tmp_path):
    a, b, c = domains
    study = {"tasks": {"both": {"source": ["a", "b,split=none"], "target": "c"}}, "methods": ["mcc"]}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    sizes = prepare_study(tmp_path / "study.yaml", budget="smoke").manifest.tasks["both"].sizes
    assert sizes["source_train"] + sizes["source_validate"] == 21 + 40
    manifest = prepare_study(tmp_path / "study.yaml", source=[a, b], target=c, budget="smoke").manifest
    assert list(manifest.tasks) == ["a+b-to-c"] and f"--source {a} --source {b} --target" in manifest.command
    assert (
        RunOptions(study="methods", source=a, target=c)
        .format_command()
        .endswith(f"--source {a} --target {c}")
    )


def test_incompatible_sources_are_rejected(domains, tmp_path):
    a, _, c = domains
    write_labelled_images(tmp_path / "d", "{c}/{i}.png", 20, ("0", "1"))
    messages_by_source = {
        a: "same images",
        c: "has no labels",
        tmp_path / "d": "shares no class",
        "roads-game": "with numbers",
        f"{tmp_path / 'b'}+low-pass": "same distortion",
    }
    for other, message in messages_by_source.items():
        with pytest.raises(ValueError, match=message):
            join_sources([read_domain(a), read_domain(other)])


def test_classes_of_one_source_are_never_merged(domains, tmp_path):
    expected = write_labelled_images(tmp_path / "d", count=20, classes=("ant", "ANT"))
    save_table(tmp_path / "d/labels.csv", [("path", "label"), *expected.items()])
    joined = get_labels_by_name(
        join_sources([read_domain(domains[0]), read_domain(tmp_path / "d", "spelling=exact")])
    )
    assert {name: joined[f"d/{name}"] for name in expected} == expected


def test_road_crop_is_computed_per_source(tmp_path):
    write_noise_images(tmp_path, [f"{i}.png" for i in range(40)])
    save_table(tmp_path / "log.csv", [("path", "steering_degrees"), *((f"{i}.png", i) for i in range(40))])
    custom = read_domain(tmp_path)
    game, target = (read_domain(name).select(np.arange(40)) for name in ("roads-game", "roads-dashcam"))
    game = replace(game, predefined_splits=np.repeat(["train", "validate"], [30, 10]))
    settings = DataSettings(image_size=8, crop_to_road=True)
    joined, *separate = (
        np.load(decode_pair(source, target, settings).task.get_array_path("source_train"))
        for source in (join_sources([custom, game]), custom, game)
    )
    assert sorted(map(bytes, joined)) == sorted(map(bytes, np.concatenate(separate)))
