"""Images and labels in NPZ and HDF5 files."""

import h5py
import numpy as np
import pytest

from search_spaces.errors import BadInput
from tests.support.dataset_files import ANIMALS, read_domain, read_pixels
from tests.support.helpers import generate_stripes


@pytest.mark.parametrize(
    "layout",
    [
        lambda x, y: {"images": x, "labels": y},
        lambda x, y: {"X": x[:, None] / 255, "y": np.eye(3)[y]},
        lambda x, y: {"data": x.reshape(len(x), -1) / 127.5 - 1, "target": y[:, None].astype(float)},
        lambda x, y: {"arr_0": np.stack([x] * 3, axis=3).astype(np.uint16) * 257, "arr_1": y},
        lambda x, y: {"x_train": x[:20], "y_train": y[:20], "x_z_test": x[20:], "y_z_test": y[20:]},
    ],
)
@pytest.mark.parametrize("suffix", ["npz", "h5"])
def test_common_array_names_and_shapes_are_read(tmp_path, layout, suffix):
    images, labels = generate_stripes(30, 0)
    path = tmp_path / f"data.{suffix}"
    if suffix == "npz":
        np.savez(path, **layout(images, labels))
    else:
        with h5py.File(path, "w") as file:
            file.update(layout(images, labels))
    assert np.array_equal(read_pixels(read_domain(path)), images)
    assert list(read_domain(tmp_path).labels) == list(map(str, labels))


def test_last_split_word_in_array_name_determines_split(tmp_path):
    images, _ = generate_stripes(4, 0)
    np.savez(tmp_path / "data.npz", x_train=images[:2], x_train_test_val=images[2:])
    assert read_domain(tmp_path).predefined_splits.tolist() == ["train"] * 2 + ["validate"] * 2


def test_string_labels_are_rejected_as_numbers(tmp_path):
    images, _ = generate_stripes(3, 0)
    np.savez(tmp_path / "names.npz", images=images, labels=np.array(ANIMALS))
    with pytest.raises(BadInput, match=r"names\.npz.*numbers.*ant"):
        read_domain(tmp_path / "names.npz", "type=numbers")


def test_pickles_are_not_loaded(tmp_path):
    np.savez(tmp_path / "data.npz", images=generate_stripes(30, 0)[0], labels=np.array([{}] * 30))
    with pytest.raises(BadInput, match=r"data\.npz"):
        read_domain(tmp_path / "data.npz")
