"""Opening a dataset: its options, its image files and the built-in datasets."""

import bz2

import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import BadInput
from tests.support.dataset_files import (
    draw_seeded_noise,
    get_labels_by_name,
    get_suggested_specs,
    read_domain,
    read_pair,
    read_pixels,
    write_labelled_images,
)
from tests.support.helpers import write_class_directories
from trainables.datasets.builtin.imagenet16_synsets import SYNSETS
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageArray
from trainables.datasets.loading import open_domain
from trainables.datasets.summary import summarize_domains
from trainables.datasets.task_setup import get_family
from trainables.task_types import TASK_TYPES

RED_HEIC = bytes.fromhex(
    "0000001c6674797068656963000000006d696631686569636d6961660000017c6d657461000000000000002168646c7200000000"
    "00000000706963740000000000000000000000000000000022696c6f63000000004440000100010000000001a000010000000000"
    "0000340000002369696e6600000000000100000015696e6665020000000001000068766331000000000e7069746d000000000001"
    "000000fc69707270000000dc6970636f00000075687663430103700000009000000000001ef000fcfdf8f800000f036000010018"
    "40010c01ffff03700000030090000003000003001eba0240610001002942010103700000030090000003000003001ea020810596"
    "eaae9ae6e021a0c08000000c80000003008462000100064401c173c18900000013636f6c726e636c780001000d00068000000014"
    "6973706500000000000000400000004000000028636c617000000010000000010000001000000001ffffffd000000002ffffffd0"
    "00000002000000107069786900000000030808080000001869706d61000000000000000100010581020305840000003c6d646174"
    "000000302801af09c85998d03923577fffd8b67fff30ffa1fc0eded59fc4ebfaec653aca439f44b193ce3bbe0c808783b85ecb70"
)


@pytest.fixture
def directories(tmp_path):
    """A source and a target with class directories."""
    for name in "ab":
        write_labelled_images(tmp_path / name, "{c}/{i}.png", 21)
    return tmp_path / "a", tmp_path / "b"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("lable=y", "try .*label"),
        ("label=none,levle=2", "try level"),
        ("level=deep", "a depth"),
        ("rows=domain:real", "does not apply"),
        ("range=9:1", "BLACK less than WHITE"),
        ("table=gone.csv", r"no table gone\.csv"),
    ],
)
def test_invalid_or_inapplicable_option_is_rejected(tmp_path, options, message):
    write_labelled_images(tmp_path, "{c}/{i}.png")
    with pytest.raises(BadInput, match=message):
        read_domain(tmp_path, options)


def test_image_modes_and_formats_decode_to_same_pixels(tmp_path):
    ramp = np.linspace(0, 255, 24 * 32).reshape(24, 32).round().astype(np.uint8)
    gray = Image.fromarray(ramp)
    gray.save(tmp_path / "gray.PNG")
    gray.resize((96, 48)).convert("RGB").save(tmp_path / "large.JPG", quality=95)
    gray.convert("CMYK").save(tmp_path / "cmyk.tif")
    gray.convert("RGBA").save(tmp_path / "rgba.png")
    gray.convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(ramp.astype(np.uint16) * 257).save(tmp_path / "16-bit.png")
    Image.merge("LA", [Image.new("L", gray.size), Image.fromarray(255 - ramp)]).save(tmp_path / "alpha.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    gray.rotate(90, expand=True).save(tmp_path / "rotated.jpeg", exif=exif, quality=95)
    domain = read_domain(tmp_path)
    assert len(domain) == 8
    assert domain.label_type is None
    assert abs(read_pixels(domain, (3, 24, 32)).astype(int) - ramp[..., None]).max() <= 4


def test_heic_is_read(tmp_path):
    (tmp_path / "IMG_1.HEIC").write_bytes(RED_HEIC)
    assert np.asarray(read_domain(tmp_path).images.open(0))[4, 4] == pytest.approx([200, 30, 30], abs=8)


def test_truncated_image_can_be_skipped(tmp_path):
    source, target = tmp_path / "a", tmp_path / "b"
    labels = write_labelled_images(source, "{c}/{i}.jpg", 24)
    write_labelled_images(target, count=20)
    truncated_path = source / "ant/0.jpg"
    truncated_path.write_bytes(truncated_path.read_bytes()[:-20])
    suggestions = get_suggested_specs(r"ant/0\.jpg", read_pair, source, target)
    pair = read_pair(suggestions["unreadable=skip"], target)
    assert labels.keys() - get_labels_by_name(pair.domains["source"]).keys() == {"ant/0.jpg"}
    assert list(summarize_domains(pair.domains)) == [
        "source a: 23 images (class directories), 3 classes (ant, bee, moth); "
        "skipped as unreadable: ant/0.jpg",
        "target b: 20 images (a directory), no labels",
    ]


def test_unreadable_images_are_reported_together(directories):
    source, target = directories
    (source / "ant/3.png").write_text("not an image")
    truncated_path = source / "moth/8.png"
    truncated_path.write_bytes(truncated_path.read_bytes()[:80])
    with pytest.raises(BadInput, match=r"3\.png.*8\.png"):
        read_pair(source, target)


def test_source_image_in_target_test_split_is_rejected(directories):
    source, target = directories
    test_name = read_pair(source, target).image_index["names"][0]
    Image.open(target / test_name).save(source / "bee/copy.bmp")
    with pytest.raises(BadInput, match=f"bee/copy.bmp = {test_name}"):
        read_pair(source, target)


def test_changed_image_changes_task_digest(directories):
    source, target = directories
    original_digest = read_pair(source, target).task.digest
    Image.fromarray(draw_seeded_noise("changed")).save(target / "ant/0.png")
    assert read_pair(source, target).task.digest != original_digest


@pytest.mark.parametrize(
    ("shape", "expected_family"), [((28, 28), "digits"), ((32, 32, 3), "photos"), ((99, 99), "photos")]
)
def test_only_small_gray_images_are_in_digits_family(shape, expected_family):
    pixels = np.random.default_rng(0).integers(0, 256, (9, *shape), np.uint8)
    domain = Domain("", "", None, ImageArray(pixels), None)
    assert get_family(TASK_TYPES["classification"], domain, domain) == expected_family


def test_imagenet16_has_disjoint_synsets_and_reports_missing_classes(tmp_path):
    synsets = [*SYNSETS["bear"], *SYNSETS["knife"]]
    for seed, name in enumerate(("train", "val")):
        write_class_directories(tmp_path / "imagenet" / name, 100, seed, [*synsets, "n00000001"])
    domain = open_domain("imagenet16", tmp_path)
    synsets_by_split = {
        name: {
            domain.images.get_name(index).split("/")[1]
            for index in np.flatnonzero(domain.predefined_splits == name)
        }
        for name in ("train", "validate", "test")
    }
    assert synsets_by_split["train"] & synsets_by_split["validate"] == set(SYNSETS["knife"])
    assert (
        synsets_by_split["train"] | synsets_by_split["validate"] == synsets_by_split["test"] == set(synsets)
    )
    assert len(get_labels_by_name(domain)) == len(domain)
    assert "airplane" in domain.caveat
    assert "bear" not in domain.caveat
    assert sum(map(len, SYNSETS.values())) * 50 == 10_350


def test_truncated_download_is_reported(tmp_path):
    (tmp_path / "usps").mkdir()
    for name in ("usps.bz2", "usps.t.bz2"):
        (tmp_path / "usps" / name).write_bytes(bz2.compress(b"1 1:0.5\n" * 100)[:-9])
    with pytest.raises(BadInput, match=r"usps are corrupt.*delete"):
        open_domain("usps", tmp_path)
