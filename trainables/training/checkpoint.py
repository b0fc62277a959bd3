"""Checkpoints: a model's spec, its weights and, until training ends, its optimizer state. No pickled code."""

import io
import zipfile
from typing import Any

import pyarrow.fs
import torch
from pydantic import BaseModel
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from search_spaces.errors import BadInput
from search_spaces.filesystem import atomic_paths, open_filesystem
from search_spaces.redaction import remove_credentials
from trainables.method import Method, load_method_class
from trainables.task import Task

FORMAT = 3
"""The version of the checkpoint layout that `build_state` produces."""
STATE_FILE = "state.pt"
ZIP_DIRECTORY_ATTRIBUTE = 0x10

State = dict[str, Any]
"""A checkpoint in memory; see `build_state`."""


class UnreadableCheckpointError(BadInput):
    """The checkpoint at `location` is missing or fails its checksum."""

    def __init__(self, location: str) -> None:
        super().__init__(f"the checkpoint {remove_credentials(location)} is corrupt or missing")
        self.location = location


class ModelSpec(BaseModel):
    """The arguments that rebuild a method's networks: its import path, settings and parents' specs."""

    method: str
    settings: dict[str, Any]
    parents: dict[str, "ModelSpec"] = {}

    @property
    def phase(self) -> int:
        """The length of the longest chain of parents; 0 for a method that trains from scratch."""
        return max((parent.phase + 1 for parent in self.parents.values()), default=0)

    @property
    def import_paths(self) -> list[str]:
        """The import paths of the method and of all its ancestors."""
        paths = [self.method]
        for parent in self.parents.values():
            paths += parent.import_paths
        return paths

    def build(self, task: Task, parents: dict[str, Method] | None = None) -> Method:
        """Instantiate the method.

        Args:
            task: The task to build the networks for.
            parents: The trained parent models. None builds untrained ones, for loading weights afterwards.
        """
        if parents is None:
            parents = {name: spec.build(task) for name, spec in self.parents.items()}
        method_class = load_method_class(self.method)
        return method_class(method_class.settings_class(**self.settings), task, parents)


def find_optimizers(method: Method) -> dict[str, Optimizer | LRScheduler]:
    """Find the optimizers and schedulers that are attributes of `method`, or in its containers.

    Returns:
        Each under `ATTRIBUTE`, or under `ATTRIBUTE.INDEX` for a member of a container.
    """
    candidates = {}
    for name, value in vars(method).items():
        candidates[name] = value
        if isinstance(value, list | tuple | dict):
            members = value.values() if isinstance(value, dict) else value
            for index, member in enumerate(members):
                candidates[f"{name}.{index}"] = member
    return {name: value for name, value in candidates.items() if isinstance(value, Optimizer | LRScheduler)}


def get_parameter_groups(method: Method) -> list[dict[str, Any]]:
    """Return the parameter groups of all distinct optimizers of `method`."""
    optimizers = [value for value in find_optimizers(method).values() if isinstance(value, Optimizer)]
    return [group for optimizer in dict.fromkeys(optimizers) for group in optimizer.param_groups]


def build_state(model_spec: ModelSpec, method: Method, evaluation_count: int, is_final: bool) -> State:
    """Build a checkpoint of `method`. A final one omits the optimizers and the `training_only_modules`."""
    weights = {
        key: tensor
        for key, tensor in method.state_dict().items()
        if not (is_final and _is_training_only(method, key))
    }
    optimizers = {} if is_final else find_optimizers(method)
    return {
        "format": FORMAT,
        "recipe": model_spec.model_dump(),
        "task": method.task.model_dump(mode="json", exclude={"directory"}),
        "evaluations": evaluation_count,
        "weights": weights,
        "optimisers": {name: optimizer.state_dict() for name, optimizer in optimizers.items()},
    }


def load_state(method: Method, state: State) -> None:
    """Load the weights and optimizer state of `state`. Only the `training_only_modules` may be absent."""
    defaults = {key: tensor for key, tensor in method.state_dict().items() if _is_training_only(method, key)}
    method.load_state_dict(defaults | state["weights"])
    optimizers = find_optimizers(method)
    for name, optimizer_state in state["optimisers"].items():
        optimizers[name].load_state_dict(optimizer_state)


def load_method(state: State, task: Task) -> Method:
    """Rebuild the method that `state` describes for `task`, and load its weights."""
    method = ModelSpec(**state["recipe"]).build(task)
    load_state(method, state)
    return method


def write(location: str, state: State) -> None:
    """Write `state` atomically to the file at `location`, an absolute path or a URI."""
    content = io.BytesIO()
    torch.save(state, content)
    filesystem, path = open_filesystem(location)
    with (
        atomic_paths(filesystem, [path]) as (temporary_path,),
        filesystem.open_output_stream(temporary_path) as file,
    ):
        file.write(content.getbuffer())


def read(location: str) -> State:
    """Read a checkpoint onto the CPU.

    Args:
        location: The absolute path or URI of the file, or of a directory that holds it as `STATE_FILE`.

    Raises:
        UnreadableCheckpointError: If the file is missing or corrupt.
        BadInput: If a later release wrote it.
    """
    filesystem, path = open_filesystem(location)
    if filesystem.get_file_info(path).type == pyarrow.fs.FileType.Directory:
        path = f"{path}/{STATE_FILE}"
    try:
        with filesystem.open_input_stream(path) as file:
            content = file.read()
    except FileNotFoundError as error:
        raise UnreadableCheckpointError(location) from error
    try:
        _verify_archive(content)
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:  # zipfile and torch raise a dozen types for a corrupt archive.
        raise UnreadableCheckpointError(location) from error
    if state["format"] > FORMAT:
        raise BadInput(
            f"{remove_credentials(location)} has format {state['format']}; this version reads up to {FORMAT}"
        )
    return state


def _is_training_only(method: Method, key: str) -> bool:
    return key.partition(".")[0] in method.training_only_modules


def _verify_archive(content: bytes) -> None:
    """Check the CRC-32 of each member, which torch writes and does not check."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    # torch does not read a member that has the directory attribute, and returns uninitialized memory for it.
    has_directory = any(member.external_attr & ZIP_DIRECTORY_ATTRIBUTE for member in archive.infolist())
    if has_directory or archive.testzip():
        raise zipfile.BadZipFile
