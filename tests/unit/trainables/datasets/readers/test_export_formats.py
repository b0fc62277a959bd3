"""An annotation tool's export yields its labels, or an error that names the tool."""

import csv
import json
from pathlib import Path
from urllib.parse import quote

import pytest

from search_spaces.errors import BadInput
from tests.support.dataset_files import (
    ANIMALS,
    get_labels_by_name,
    get_splits_by_name,
    get_suggested_specs,
    read_domain,
    save_table,
    write_labelled_images,
)
from trainables.datasets.readers.formats import registry
from trainables.datasets.readers.formats.base import ExportAdapter
from trainables.datasets.readers.schema import AnnotationRecord


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def write_label_studio(directory, labels):
    def build_annotation(label, **flags):
        return {"result": [{"from_name": "species", "value": {"choices": [label]}}], **flags}

    tasks = [
        {
            "data": {"image": f"/data/local-files/?d=images/{quote(name)}"},
            "annotations": [build_annotation("wasp", was_cancelled=True), *map(build_annotation, classes)],
            "predictions": [build_annotation("wasp")],
        }
        for name, classes in labels.items()
    ]
    return write_json(directory / "export.json", tasks)


def write_coco(directory, labels):
    dataset = {
        "images": [{"id": 100 - index, "file_name": name, "width": 8} for index, name in enumerate(labels)],
        "categories": [{"id": 7 - index, "name": name} for index, name in enumerate(ANIMALS)],
        "annotations": [
            {"image_id": 100 - index, "category_id": 7 - ANIMALS.index(label), "bbox": [0, 0, 2.5, 2]}
            for index, classes in enumerate(labels.values())
            for label in classes
        ],
    }
    return write_json(directory / "_annotations.coco.json", dataset)


def write_cvat(directory, labels):
    tags = {name: "".join(f'<tag label="{label}"/>' for label in classes) for name, classes in labels.items()}
    images = "".join(f'<image name="{name}" subset="default">{tags[name]}</image>' for name in labels)
    path = directory / "annotations.xml"
    path.write_text(f'<?xml version="1.0" encoding="utf-8"?><annotations><meta/>{images}</annotations>')
    return path


def write_fiftyone(directory, labels):
    targets = {}
    for name, classes in labels.items():
        indices = [float(ANIMALS.index(label)) for label in classes]
        targets[Path(name).stem] = indices if len(indices) > 1 else next(iter(indices), None)
    return write_json(directory / "labels.json", {"classes": ANIMALS, "labels": targets})


def write_via_json(directory, labels):
    files = {
        f"{name}99": {
            "filename": name,
            "regions": [],
            "file_attributes": {"kind": dict.fromkeys(classes, True)},
        }
        for name, classes in labels.items()
    }
    return write_json(directory / "project.json", {"_via_settings": {}, "_via_img_metadata": files})


def write_via_csv(directory, labels):
    with (directory / "via.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerows([["sep=,"], ["#filename", "file_size", "File Attributes", "region_count"]])
        for name, classes in labels.items():
            writer.writerows([name, 99, json.dumps({"kind": label}), 0] for label in classes or [""])
    return directory / "via.csv"


def write_vertex(directory, labels):
    items = [
        {
            "imageGcsUri": f"gs://bucket/images/{name}",
            "classificationAnnotations": [{"displayName": name} for name in classes],
        }
        for name, classes in labels.items()
    ]
    (directory / "data.jsonl").write_text("\n".join(map(json.dumps, items)))
    return directory / "data.jsonl"


WRITERS = [
    write_label_studio,
    write_coco,
    write_cvat,
    write_fiftyone,
    write_via_json,
    write_via_csv,
    write_vertex,
]


@pytest.mark.parametrize("write_export", WRITERS)
def test_export_yields_labels_and_several_classes_are_rejected(tmp_path, write_export):
    expected_labels = write_labelled_images(tmp_path, "images/shot {i}.png", 12) | {"images/shot 4.png": ""}
    labels = {Path(name).name: [label] * bool(label) for name, label in expected_labels.items()}
    labels["shot 3.png"] *= 2
    export = write_export(tmp_path, labels)
    assert (
        get_labels_by_name(read_domain(export))
        == get_labels_by_name(read_domain(tmp_path))
        == expected_labels
    )
    write_export(tmp_path, labels | {"shot 1.png": ["ant", "bee"]})
    suggestions = get_suggested_specs("shot( |%20)1.*ant.*bee.*one class", read_domain, export)
    assert len(read_domain(suggestions["label=none"])) == 12


def test_vertex_export_has_splits_and_native_label_header(tmp_path):
    labels = write_labelled_images(tmp_path)
    splits = dict(zip(labels, ["train"] * 3 + ["test"] * 3, strict=True))
    items = [
        {
            "imageGcsUri": f"gs://bucket/{name}",
            "classificationAnnotation": {"displayName": label},
            "dataItemResourceLabels": {"aiplatform.googleapis.com/ml_use": f"{splits[name]}ing"},
        }
        for name, label in labels.items()
    ]
    domain = read_domain(write_json(tmp_path / "data.json", items), "label=classificationAnnotation")
    assert get_labels_by_name(domain) == labels
    assert get_splits_by_name(domain) == splits


def test_label_studio_export_yields_numbers_and_groups(tmp_path):
    tasks = [
        {
            "data": {"image": name, "patient_id": index // 2},
            "annotations": [{"result": [{"value": {"number": 10 * index}}]}],
        }
        for index, name in enumerate(write_labelled_images(tmp_path))
    ]
    domain = read_domain(write_json(tmp_path / "export.json", tasks))
    assert domain.labels.tolist() == [0, 10, 20, 30, 40, 50]
    assert domain.groups.tolist() == list("001122")


@pytest.mark.parametrize(
    "build_url",
    [
        lambda name: f"/data/local-files/?d=images/{name}",
        lambda name: f"http://localhost:8080/data/local-files/?d=C%3A%5Cimages%5C{quote(name)}",
        lambda name: f"/data/upload/1/0a1b2c3d-{name.replace(' ', '_')}",
        lambda name: f"https://example.org/bucket/images/{quote(name)}?Signature=a%2Fb",
    ],
)
def test_label_studio_csv_urls_match_local_files(tmp_path, build_url):
    labels = write_labelled_images(tmp_path, "images/shot {i}.png")
    rows = [
        (index, 1, label, index, build_url(Path(name).name), 2.5)
        for index, (name, label) in enumerate(labels.items())
    ]
    save_table(
        tmp_path / "export.csv", [("annotation_id", "annotator", "choice", "id", "image", "lead_time"), *rows]
    )
    assert get_labels_by_name(read_domain(tmp_path)) == labels


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ndjson", '{"data_row": {"external_id": "0.png"}, "projects": {}}', "Labelbox export.*COCO"),
        ("a.json", '[{"image": "0.png", "annotations": [{"label": "ant"}]}]', "Create ML"),
        ("a.manifest", '{"source-ref": "s3://b/0.png", "job": 0, "job-metadata": {}}', "SageMaker"),
        ("a.json", '{"categories": {}, "items": []}', "Datumaro"),
        ("a.json", '{"ant": [{"file": "0.png"}]}', "nested, write a CSV"),
        ("a.json", '{"images": [{"file_name": "0.png"}], "annotations": []}', "COCO: 0.images.0.id"),
        ("a.xml", "<annotation><filename>0.png</filename></annotation>", "Pascal VOC"),
        ("a.xml", "<annotations><image>", "invalid XML"),
    ],
)
def test_unsupported_or_malformed_export_error_names_tool(tmp_path, name, text, message):
    write_labelled_images(tmp_path)
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=message):
        read_domain(tmp_path / name)


def test_sidecar_annotation_files_are_reported(tmp_path):
    for name in write_labelled_images(tmp_path):
        (tmp_path / name).with_suffix(".xml").write_text("<annotation/>")
    assert "Pascal VOC" in read_domain(tmp_path).notes[0]


def test_registered_adapter_provides_every_schema_field(tmp_path, monkeypatch):
    class ScanAdapter(ExportAdapter):
        tool = "Scanner"

        def detect(self, file):
            return "scans" in file.first_json_object

        def read_records(self, file):
            return [AnnotationRecord(*fields) for fields in file.first_json_object["scans"]]

    monkeypatch.setattr(registry, "FORMATS", [ScanAdapter(), *registry.FORMATS])
    labels = write_labelled_images(tmp_path)
    splits, groups = ["train"] * 4 + ["test"] * 2, list("aabbcc")
    scans = list(zip(labels, labels.values(), splits, groups, strict=True))
    write_json(tmp_path / "export.json", {"scans": scans})
    domain = read_domain(tmp_path)
    assert get_labels_by_name(domain) == labels
    assert domain.predefined_splits.tolist() == splits
    assert domain.groups.tolist() == groups
    assert "Scanner export" in domain.format
