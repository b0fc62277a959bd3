"""Matching classes between domains that spell or number them differently."""

import pytest

from search_spaces.errors import BadInput
from tests.support.dataset_files import (
    ANIMALS,
    HEADER,
    get_labels_by_name,
    get_suggested_specs,
    number_labels,
    read_domain,
    read_pair,
    save_table,
    write_labelled_images,
)
from trainables.datasets import validation
from trainables.datasets.class_names import find_combinations
from trainables.datasets.joining import align_class_names, join_sources
from trainables.datasets.summary import summarize_domains


def get_target_labels(pair):
    """Return the class of each decoded target image, by name."""
    classes = [pair.task.classes[int(value)] for value in pair.image_index["values"]]
    return dict(zip(pair.image_index["names"], classes, strict=True))


def test_target_may_lack_classes_of_source_but_not_add_any(tmp_path):
    write_labelled_images(tmp_path / "a", "{c}/{i}.png", 21, ("cat", "desk lamp", "fox"))
    write_labelled_images(tmp_path / "b", "{c}/{i}.png", 20, ("Desk_Lamp", "FOX"))
    labels = get_target_labels(read_pair(tmp_path / "a", tmp_path / "b"))
    pairs = {(name.split("/")[0], label) for name, label in labels.items()}
    assert pairs == {("Desk_Lamp", "desk lamp"), ("FOX", "fox")}
    with pytest.raises(BadInput, match=r"lacks: cat \(cat/0\.png"):
        read_pair(tmp_path / "b", tmp_path / "a")


def test_classes_match_across_separators(tmp_path):
    first, second = ("back_pack", "t-shirt", "A+", "A-"), ("Backpack", "t_shirt.", "A+", "A-")
    write_labelled_images(tmp_path / "a", "{c}/{i}.png", 8, first)
    labels = write_labelled_images(tmp_path / "b", "{c}/{i}.png", 8, second)
    expected = {name: first[second.index(label)] for name, label in labels.items()}
    assert (
        get_labels_by_name(align_class_names(read_domain(tmp_path / "a"), read_domain(tmp_path / "b")))
        == expected
    )
    assert set(join_sources([read_domain(tmp_path / "a"), read_domain(tmp_path / "b")]).labels) == set(first)


def test_path_lists_with_different_numbering_match_by_directory_name(tmp_path):
    classes = ("desk lamp", "mug", "pen")
    for name, order in (("amazon", classes), ("webcam", classes[::-1])):
        labels = write_labelled_images(tmp_path, name + "/images/{c}/frame {i}.jpg", 21, classes)
        save_table(tmp_path / f"image_list/{name}_list.txt", number_labels(labels, "/data/my office/", order))
    pair = read_pair(tmp_path / "image_list/amazon_list.txt", tmp_path / "image_list/webcam_list.txt")
    assert [domain.name for domain in pair.domains.values()] == ["amazon", "webcam"]
    assert get_target_labels(pair) == labels


def test_numbered_target_gets_class_names_of_source(tmp_path):
    source_labels = write_labelled_images(tmp_path / "a", "{c}/{i}.png", 21)
    target_labels = write_labelled_images(tmp_path / "b", count=21)
    save_table(tmp_path / "a/list.txt", number_labels(source_labels, order=ANIMALS[::-1]))
    save_table(tmp_path / "b/list.txt", number_labels(target_labels, order=ANIMALS[::-1]))
    assert get_labels_by_name(read_pair(tmp_path / "a", tmp_path / "b").domains["target"]) == target_labels


def test_class_missing_from_source_does_not_match_by_number(tmp_path):
    for name, classes in (("a", ("ant", "bee")), ("b", ("ant", "wasp"))):
        labels = write_labelled_images(tmp_path / name, "{c}/{i}.png", 20, classes)
        save_table(tmp_path / name / "labels.csv", [HEADER, *number_labels(labels, order=classes)])
    get_suggested_specs("lacks: wasp", read_pair, tmp_path / "a", tmp_path / "b")


def test_equivalent_source_classes_are_merged_only_on_request(tmp_path):
    for name in "ab":
        labels = write_labelled_images(tmp_path / name, count=24, classes=("Q", "q", "07", "7"))
        save_table(tmp_path / name / "labels.csv", [HEADER, *labels.items()])
    suggestions = get_suggested_specs("07 and 7, Q and q", read_pair, tmp_path / "a", tmp_path / "b")
    assert get_target_labels(read_pair(suggestions["spelling=exact"], tmp_path / "b")) == labels
    assert len(read_pair(suggestions["spelling=loose"], tmp_path / "b").task.classes) == 2


def test_similar_class_names_require_rename_or_exact_spelling(tmp_path):
    write_labelled_images(tmp_path / "a", "{c}/{i}.png", 21, ("bike", "mug", "type 10"))
    write_labelled_images(tmp_path / "b", "{c}/{i}.png", 21, ("bikes", "mug", "type 11"))
    first = read_domain(tmp_path / "a")
    suggestions = get_suggested_specs("bikes and bike", join_sources, [first, read_domain(tmp_path / "b")])
    joined = join_sources([first, read_domain(suggestions["rename=bikes:bike"])])
    assert set(joined.labels) == {"bike", "mug", "type 10", "type 11"}
    assert "bikes" in join_sources([first, read_domain(suggestions["spelling=exact"])]).labels
    with pytest.raises(BadInput, match=r"lacks: bikes.*rename=bikes:"):
        read_pair(tmp_path / "a", tmp_path / "b")
    pair = read_pair(tmp_path / "a", f"{tmp_path / 'b'},rename=bikes:bike,rename=type 11:none of these")
    assert get_labels_by_name(pair.domains["target"])["bikes/0.png"] == "bike"


def test_class_named_na_is_kept_if_source_has_it(tmp_path):
    regions = ("EU", "NA", "AS")
    write_labelled_images(tmp_path / "a", "{c}/{i}.png", classes=regions)
    write_labelled_images(tmp_path / "c", "{c}/{i}.png", classes=("EU", "AS"))
    labels = write_labelled_images(tmp_path / "b", classes=regions)
    target = read_domain(save_table(tmp_path / "b/labels.csv", [HEADER, *labels.items()]))
    assert get_labels_by_name(align_class_names(read_domain(tmp_path / "a"), target)) == labels
    without_class = align_class_names(read_domain(tmp_path / "c"), target)
    assert without_class.is_labelled.sum() == 4
    assert "2 cells (NA) are read as no label" in next(summarize_domains({"target": without_class}))
    suggestions = get_suggested_specs("without a label", validation.check_source_labelled, target)
    assert get_labels_by_name(read_domain(suggestions["class=NA"])) == labels


def test_multiword_class_names_are_not_combinations():
    names = ["baseball", "bat", "baseball bat", "hot dog", "dog", "tench, Tinca tinca", *"abcdefgh"]
    assert find_combinations(names) == []
    tags = ["clear road", "clear water", "haze road", "haze water", "clear road water"]
    assert find_combinations(tags) == tags
