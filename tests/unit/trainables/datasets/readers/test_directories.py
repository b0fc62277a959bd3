"""Directories of images without a table: classes, splits, masks and other files."""

import os

import pytest

from search_spaces.errors import BadInput
from tests.support.dataset_files import (
    get_labels_by_name,
    get_splits_by_name,
    get_suggested_specs,
    read_domain,
    read_pair,
    save_table,
    write_labelled_images,
    write_noise_images,
)
from tests.support.helpers import write_class_directories
from trainables.datasets.joining import join_sources
from trainables.datasets.loading import open_images
from trainables.datasets.readers.path_matching import NameIndex
from trainables.datasets.splitting import compute_split_indices


def test_class_directories_are_read_among_ignored_files(tmp_path):
    labels = write_class_directories(tmp_path / "extracted")
    for ignored_name in (
        ".DS_Store",
        "cat/Thumbs.db",
        "cat/._0.png",
        "__MACOSX/cat/0.png",
        "dog/.cache/1.png",
    ):
        (tmp_path / "extracted" / ignored_name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "extracted" / ignored_name).write_text("not an image")
    (tmp_path / "extracted/cat/loop").symlink_to(tmp_path / "extracted")
    assert get_labels_by_name(read_domain(tmp_path / "extracted")) == labels
    assert list(read_domain(tmp_path).labels) == list(read_domain(tmp_path / "extracted").labels)


def test_directories_named_like_splits_are_not_classes(tmp_path):
    write_noise_images(
        tmp_path / "a", [f"{split}_images/{index}.png" for split in ("train", "test") for index in range(2)]
    )
    assert read_domain(tmp_path / "a").labels is None
    assert set(read_domain(tmp_path / "a").predefined_splits) == {"train", "test"}
    write_noise_images(tmp_path / "b", ["train/0.png", "test1/0.png"])
    assert list(get_suggested_specs("named like splits", read_domain, tmp_path / "b")) == ["split=none"]
    labels = write_labelled_images(tmp_path / "c", "{c}/{i}.png", classes=("toy_train", "test_tube", "cup"))
    assert get_labels_by_name(read_domain(tmp_path / "c")) == labels


def test_predefined_splits_are_kept_and_train_may_be_a_class(tmp_path):
    for seed, name in enumerate(("Train", "val", "test")):
        write_class_directories(tmp_path / "split" / name, 30, seed, ("bus", "train"))
    domain = read_domain(tmp_path / "split")
    directories = {
        name: {domain.images.get_name(index).split("/")[0] for index in indices}
        for name, indices in compute_split_indices(domain, "target", None).items()
    }
    assert directories == {"train": {"Train"}, "validate": {"val"}, "test": {"test"}}
    assert set(read_domain(tmp_path / "split/val").labels) == {"bus", "train"}


def test_directory_beside_splits_is_reported_and_can_be_skipped(tmp_path):
    labels = {
        split: write_labelled_images(tmp_path, split + "/{c}/{i}.png")
        for split in ("train", "crossval", "all")
    }
    suggestions = get_suggested_specs("outside them: all", read_domain, tmp_path)
    domain = read_domain(suggestions["skip=all"])
    assert get_labels_by_name(domain) == labels["train"] | labels["crossval"]
    assert get_splits_by_name(domain)["crossval/ant/0.png"] == "validate"


def test_nested_class_directories_require_level(tmp_path):
    labels = write_labelled_images(tmp_path, "day/{c}/{i}.png")
    labels |= write_labelled_images(tmp_path, "night/{c}/{i}.png")
    suggestions = get_suggested_specs("one level deeper", read_domain, tmp_path)
    assert get_labels_by_name(read_domain(suggestions["level=2"])) == labels
    assert set(read_domain(suggestions["level=1"]).labels) == {"day", "night"}


@pytest.mark.parametrize("name", ["no_label", "_unlabeled", "Unlabelled Images", "not-labeled", "unsorted"])
def test_unlabelled_directory_is_not_a_class(tmp_path, name):
    labels = write_labelled_images(tmp_path, "{c}/{i}.png")
    write_noise_images(tmp_path, [f"{name}/0.png"])
    assert get_labels_by_name(read_domain(tmp_path)) == labels | {f"{name}/0.png": ""}
    source = join_sources([read_domain(tmp_path)])
    assert get_labels_by_name(source) == labels
    assert name in source.notes[0]
    assert name in read_domain(tmp_path, f"class={name}").labels


def test_predictions_are_not_labels_and_unlabelled_directory_has_no_classes(tmp_path):
    directory = tmp_path / "unlabelled"
    labels = write_labelled_images(directory, "{c}/{i}.png", 12)
    save_table(directory / "predictions.csv", [("path", "prediction"), *((name, "ant") for name in labels)])
    save_table(directory / "classes.csv", [("id", "class"), ("a", "ant"), ("b", "bee")])
    for path in (tmp_path, directory):
        domain = read_domain(path)
        assert (len(domain), domain.label_type) == (12, None)


@pytest.mark.parametrize(
    ("image_pattern", "mask_pattern"),
    [
        ("{c}/images/{i}.png", "{c}/masks/{i}.png"),
        ("{c}/img/{i}.jpg", "{c}/Ground Truth/{i}_gt.png"),
        ("{c}/{i}.png", "{c}/lung_masks/{i}.png"),
        ("{c}/{i}.png", "{c}/{i}_mask.png"),
        ("images/{c}/{i}.jpg", "segmentations/{c}/{i}.png"),
        ("train/{c}/images/{i}.png", "train/{c}/labels/{i}.png"),
    ],
)
def test_masks_are_excluded_and_reported(tmp_path, image_pattern, mask_pattern):
    labels = write_labelled_images(tmp_path, image_pattern)
    write_labelled_images(tmp_path, mask_pattern)
    domain = read_domain(tmp_path)
    assert get_labels_by_name(domain) == labels
    assert "6 masks" in domain.notes[0]
    assert len(read_domain(tmp_path, "masks=keep,label=none")) == 12


@pytest.mark.parametrize("other_pattern", ["{c}/overlays/{i}.jpg", "{c}/images/{i}.png"])
def test_other_files_with_image_names_are_ambiguous(tmp_path, other_pattern):
    labels = write_labelled_images(tmp_path, "{c}/images/{i}.jpg")
    write_labelled_images(tmp_path, other_pattern)
    suggestions = get_suggested_specs("as masks do", read_domain, tmp_path)
    assert get_labels_by_name(read_domain(suggestions["masks=skip"])) == labels


def test_class_named_mask_is_kept(tmp_path):
    write_noise_images(
        tmp_path, [f"{name}/{index}.png" for name in ("mask", "no_mask") for index in range(3)]
    )
    assert read_domain(tmp_path).labels.tolist() == ["mask"] * 3 + ["no_mask"] * 3


def test_other_files_are_reported_and_unsupported_images_are_rejected(tmp_path):
    labels = write_labelled_images(tmp_path, "{c}/{i}.png")
    for name in ("README.md", "ant/Thumbs.db", "notes.txt", "labels.mat"):
        (tmp_path / name).write_text("some words")
    assert read_domain(tmp_path).notes == ("not read: notes.txt, labels.mat",)
    (tmp_path / "bee/scan.dcm").write_text("DICM")
    for reader in (read_domain, lambda path: open_images(str(path))):
        domain = reader(get_suggested_specs(r"bee/scan\.dcm; convert", reader, tmp_path)["unreadable=skip"])
        assert len(domain) == len(labels)
        assert "scan.dcm" in domain.notes[0]


@pytest.mark.parametrize(
    ("name", "workaround"),
    [
        ("set.zip", "extract"),
        ("set.tar.gz", "extract"),
        ("train_32x32.mat", "loadmat"),
        ("usps.bz2", "--source usps --data"),
        ("labels.xls", "as CSV"),
        ("drive.mp4", "ffmpeg"),
    ],
)
def test_unsupported_format_error_names_workaround(tmp_path, name, workaround):
    (tmp_path / name).write_bytes(b"\x00\xff")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(BadInput, match=f"{name}.*{workaround}"):
            read_domain(path)


@pytest.mark.parametrize("suffix", ["hevc", "m4v", "MTS"])
def test_video_error_names_ffmpeg_command(tmp_path, suffix):
    (tmp_path / f"drive.{suffix}").write_bytes(b"\0\0\0\1\xff")
    with pytest.raises(BadInput, match="ffmpeg"):
        read_domain(tmp_path / f"drive.{suffix}")


def test_class_directory_with_non_utf8_name_is_rejected(tmp_path):
    write_labelled_images(tmp_path / "a", "{c}/{i}.png", 20, ("ant", "wasp"))
    write_labelled_images(tmp_path / "b", count=20)
    (tmp_path / "a/wasp").rename(tmp_path / "a/gu\udceape")
    get_suggested_specs("not UTF-8.*gu.udceape", read_pair, tmp_path / "a", tmp_path / "b")


def test_non_utf8_file_name_is_read(tmp_path):
    labels = write_labelled_images(tmp_path, os.fsdecode(b"{c}/caf\xe9 {i}.png"), 21)
    assert get_labels_by_name(read_domain(tmp_path)) == labels
    rows = b"".join(os.fsencode(f"{name},{label}\n") for name, label in labels.items())
    (tmp_path / "labels.csv").write_bytes(b"path,label\n" + rows)
    assert (
        get_labels_by_name(read_domain(tmp_path))
        == get_labels_by_name(read_domain(tmp_path, "label=folders"))
        == labels
    )
    assert NameIndex(list(labels)).find("bee/café 1.png") == [1]
