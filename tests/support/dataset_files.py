"""Write tiny datasets in the supported layouts, and read them back."""

import csv
import io
import json
import os
import re
import shlex
import zlib

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from search_spaces.errors import BadInput
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import decode_pair
from trainables.datasets.settings import DataSettings
from trainables.task import Crop, Shape

ANIMALS = ("ant", "bee", "moth")
HEADER = ("path", "label")


def draw_seeded_noise(key):
    """Return an 8×8 grayscale image that depends only on `key`."""
    seed = zlib.crc32(os.fsencode(str(key)))
    return np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8)


def write_noise_images(root, names):
    """Write a distinct image for each relative path in `names`."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw_seeded_noise(f"{root.name}/{name}")).save(root / name)


def write_labelled_images(root, pattern="{i}.png", count=6, classes=ANIMALS):
    """Write images at `pattern`, with `{i}` the index and `{c}` the class. Return the labels by path."""
    labels = {}
    for index in range(count):
        label = classes[index % len(classes)]
        labels[pattern.format(i=index, c=label)] = label
    write_noise_images(root, labels)
    return labels


def save_table(path, rows, encoding="utf-8", separator=None):
    """Write `rows` in the format that the suffix of `path` implies, and return `path`.

    In a format of records, the first row gives the keys. Text cells are not quoted.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [list(row) for row in rows]
    records = (dict(zip(rows[0], row, strict=True)) for row in rows[1:])
    if path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(path)
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(list(records)), path)
    elif path.suffix in (".jsonl", ".catalog"):
        path.write_text("\n".join(map(json.dumps, records)))
    elif path.suffix == ".json":
        path.write_text(json.dumps(list(records), indent=1))
    else:
        separator = separator or {".txt": " ", ".tsv": "\t"}.get(path.suffix, ",")
        path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), encoding)
    return path


def save_quoted_csv(path, rows):
    """Write `rows` as CSV with quotes where they are needed, and return `path`."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def number_labels(labels, prefix="", order=ANIMALS):
    """Return rows of path and class index."""
    return [(prefix + name, order.index(label)) for name, label in labels.items()]


def encode_png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png")
    return buffer.getvalue()


def read_domain(path, options="", **arguments):
    return open_domain(f"{path},{options}" if options else str(path), **arguments)


def read_pixels(domain, shape=(1, 16, 16)):
    return domain.images.read(np.arange(len(domain)), Shape(*shape), Crop()).squeeze()


def get_labels_by_name(domain):
    return dict(zip(domain.get_names(np.arange(len(domain))), domain.labels.tolist(), strict=True))


def get_splits_by_name(domain):
    return dict(zip(domain.get_names(np.arange(len(domain))), domain.predefined_splits.tolist(), strict=True))


def read_pair(source, target, **settings):
    """Read two domains, and decode them at 8×8 pixels with any further `DataSettings`."""
    source_domain = read_domain(source)
    target_domain = read_domain(target, label_type=source_domain.label_type)
    return decode_pair(source_domain, target_domain, DataSettings(image_size=8, **settings))


def get_suggested_specs(pattern, function, *arguments):
    """Expect `function(*arguments)` to raise BadInput that matches `pattern`.

    Returns:
        The dataset specs that the message suggests, as a shell would pass them, by their options.
    """
    with pytest.raises(BadInput, match=pattern) as raised:
        function(*arguments)
    return {spec.partition(",")[2]: spec for spec in parse_suggested_specs(raised.value)}


def parse_suggested_specs(error):
    suggestions = str(error).partition(". Give ")[2].split(", or ")
    arguments = [re.match(r"'.*'(?=\s|$)|\S*", suggestion)[0] for suggestion in suggestions if suggestion]
    return [shlex.split(argument)[0] for argument in arguments]
