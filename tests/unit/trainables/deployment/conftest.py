import shutil

import pytest

from sweep.cli.commands.export import export_model
from tests.support.exported_models import PHOTOS


@pytest.fixture(scope="package")
def exported_model(tmp_path_factory):
    """A model of the current format, with a frozen backbone, an ensemble and a fitted temperature."""
    directory = tmp_path_factory.mktemp("exported")
    run_directory = shutil.copytree(PHOTOS / "run", directory / "run")
    export_model(str(run_directory), directory / "model", with_onnx=False)
    return directory / "model"
