"""The interface between a domain adaptation method and the trainer."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from torch import Tensor, nn
from torch.optim import Optimizer

from search_spaces.errors import BadInput
from search_spaces.task_types import TaskTypeName
from trainables.batching.batches import Batch, JobData
from trainables.batching.splits import Network
from trainables.deprecation import ModuleWithDeprecatedNames
from trainables.task import Task
from trainables.user_code import resolve_object

MAX_STEPS = 10_000_000

Losses = dict[str, Tensor]
"""Scalar tensors to log, by name."""
UpdateFunction = TypeVar("UpdateFunction", bound=Callable[..., Losses])
# YAML parses a bare `off` as false.
Schedule = Annotated[
    Literal["off", "constant", "rising", "falling"], BeforeValidator(lambda name: name or "off")
]


def setting(
    default: Any, description: str, search: list[Any] | dict[str, Any] | None = None, **constraints: Any
) -> Any:
    """Declare a hyperparameter as a field of a `Settings` class.

    Args:
        default: The value unless a study, a budget or `--set` overrides it.
        description: The help text that `sweep list METHOD` shows.
        search: The default search space: a list of choices, `{"low": a, "high": b}`, or a `log_range`.
            None excludes the setting from the default search.
        **constraints: Constraints of `pydantic.Field`, such as `gt=0`.

    Returns:
        A pydantic field.
    """
    return Field(default, description=description, json_schema_extra={"search": search}, **constraints)


def log_range(low: float, high: float) -> dict[str, Any]:
    """Return a log-uniform search space from `low` to `high`, for the `search` argument of `setting`."""
    return {"low": low, "high": high, "log": True}


def replayable(update: UpdateFunction) -> UpdateFunction:
    """Mark an update function as safe to capture in a CUDA graph.

    On a GPU, the trainer captures one graph for each combination of the arguments after `batch`, and replays
    it at later steps. The function must therefore launch the same kernels at every call: it may not branch on
    a tensor's value or mutate Python state. `batch.progress` is then a tensor, and `batch.step` is undefined.

    Args:
        update: A function `(self, batch, *hashable_arguments) -> Losses` of a `Method`.

    Returns:
        The same function.
    """
    update.replayable = True  # type: ignore[attr-defined]
    return update


def compute_schedule_factor(schedule: Schedule, progress: float | Tensor) -> float | Tensor:
    """Return the multiplier of a loss weight at `progress`, which runs from 0 to 1 during training."""
    return {"off": 0.0, "constant": 1.0, "rising": progress, "falling": 1 - progress}[schedule]


def descend(loss: Tensor, *optimizers: Optimizer) -> None:
    """Backpropagate `loss`, step each optimizer, and clear the gradients.

    Args:
        loss: A scalar.
        *optimizers: Gradients are computed only for their parameters, so other networks need no freezing.
    """
    parameters = [
        parameter
        for optimizer in optimizers
        for group in optimizer.param_groups
        for parameter in group["params"]
        if parameter.requires_grad
    ]
    with torch.autocast(loss.device.type, enabled=False):
        loss.backward(inputs=parameters)
    for optimizer in optimizers:
        optimizer.step()
    for parameter in parameters:
        parameter.grad = None


def descend_if(condition: Tensor, loss: Tensor, optimizer: Optimizer) -> bool:
    """Call `descend` if `condition` is true, without synchronizing with the GPU.

    Args:
        condition: A boolean scalar on the training device.
        loss: A scalar.
        optimizer: An optimizer built with `fused=True`.

    Returns:
        Whether the parameters may have changed. On a GPU this is always True.
    """
    if condition.is_cpu and not condition:
        return False
    # A fused optimizer skips its step on the device if `found_inf` is set, as it does for GradScaler.
    vars(optimizer)["found_inf"] = (~condition).float()
    descend(loss, optimizer)
    del vars(optimizer)["found_inf"]
    return True


def build_adversarial_adam(parameters: Iterable[nn.Parameter], lr: float) -> torch.optim.Adam:
    """Build a fused Adam optimizer with betas (0.5, 0.999), the convention in adversarial training."""
    return torch.optim.Adam(parameters, lr, betas=(0.5, 0.999), fused=True)


class Settings(BaseModel):
    """The hyperparameters that every method has. A subclass adds its own with `setting`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    steps: int = setting(5000, "number of training steps, of one batch each", ge=1, le=MAX_STEPS)
    batch_size: int = setting(32, "number of images per domain in a batch", ge=2, le=65_536)
    evaluations: int = setting(
        8, "number of evenly spaced evaluations; ASHA prunes trials at some of them", ge=1, le=1000
    )
    augmentation: float = setting(0.0, "data augmentation strength; 0 is off and 1 is standard", ge=0, le=3)
    lr_decay: bool = setting(False, "cosine decay to zero of each learning rate that has no scheduler")
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "floating-point precision of training steps; evaluation always uses float32"
    )

    @classmethod
    def get_search_space(cls) -> dict[str, Any]:
        """Return the default search space of each setting that declares one, by name."""
        search_space = {}
        for name, field in cls.model_fields.items():
            extra = field.json_schema_extra
            if isinstance(extra, dict) and extra.get("search"):
                search_space[name] = extra["search"]
        return search_space


class Method(ModuleWithDeprecatedNames):
    """Base class of all methods: a `torch.nn.Module` with optimizers and an update rule.

    A subclass sets `settings_class` and implements `update` and `predict`. The trainer handles devices,
    evaluation and checkpoints. It saves submodules, buffers, and the optimizers and schedulers that are
    attributes or members of a list or dict attribute, so any other state must be a buffer.

    `images` are floats in [0, 1] of shape (N, C, H, W), or a frozen backbone's features of shape (N, D).

    Args:
        settings: An instance of `settings_class`.
        task: The task's metadata, such as its image shape and class names.
        parents: The trained model of each method in `starts_from`, by name.
    """

    settings_class: ClassVar[type[Settings]]
    """The method's hyperparameters."""
    problems: ClassVar[tuple[TaskTypeName, ...]] = ("classification",)
    """The task types that the method supports."""
    starts_from: ClassVar[tuple[str, ...]] = ()
    """The names of the methods whose trained models the constructor receives as `parents`."""
    inputs: ClassVar[tuple[str, ...]] = ()
    """The inputs to read: `pixels`, or one or more of `features` and the keys of the setting `inputs`.

    Several feature inputs arrive concatenated in this order; `task.feature_slices` gives the columns of each.
    By default a method reads what its parents read or, without parents, `features` if the backbone is frozen
    and otherwise `pixels`.
    """
    score: ClassVar[str] = "combined"
    """The unsupervised validation metric that the method's hyperparameter search maximizes."""
    predicts: ClassVar[bool] = True
    """False for a method that has no `predict`, such as an image translation phase."""
    training_only_modules: ClassVar[tuple[str, ...]] = ()
    """The names of the submodules that the final checkpoint omits, such as a discriminator."""
    fixed_settings: ClassVar[dict[str, Any]] = {}
    """Settings that do not apply to the method, with values that a study cannot override."""
    task_dependent_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that the paper chooses per dataset, so that a study's value counts as the paper's."""
    uses_labels: ClassVar[bool] = False
    """Whether the method trains on the target labels of `--labels`. It then runs only if there are some."""

    def __init__(self, settings: Any, task: Task, parents: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = settings
        self.task = task

    def why_unsuited(self) -> str | None:
        """Return the reason why the method cannot run on this task, or None. A run skips such a method."""
        return None

    def update(self, batch: Batch) -> Losses:
        """Run one training step.

        Args:
            batch: Labelled source images and unlabelled target images.

        Returns:
            Scalar tensors to log, by name.
        """
        raise NotImplementedError

    def predict(self, images: Tensor) -> Tensor:
        """Return logits of shape (N, K), or regression outputs of shape (N,), for target `images`."""
        raise NotImplementedError

    def predict_source(self, images: Tensor) -> Tensor:
        """Like `predict`, for source `images`."""
        return self.predict(images)

    def embed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features of target `images`, for clustering-based metrics, and `predict`'s outputs."""
        outputs = self.predict(images)
        return outputs, outputs

    def get_variants(self) -> dict[str, Network]:
        """Return alternatives to `predict` by name. Each gets its own rows in the result tables."""
        return {}

    def measure(self, data: JobData) -> dict[str, float]:
        """Compute method-specific unsupervised metrics, in addition to those of the task type.

        Args:
            data: The job's splits.

        Returns:
            The metrics by name.
        """
        return {}

    def measure_briefly(self, data: JobData) -> dict[str, float]:
        """Replace an expensive `measure` at the evaluations whose metrics no search or table reads."""
        return self.measure(data)

    def render_examples(self, data: JobData) -> Tensor | None:
        """Return images to log at each evaluation, of shape (rows, columns, C, H, W), or None."""
        return None


def load_method_class(path: str) -> type[Method]:
    """Import the `Method` subclass at `path`, which has the form `package.module:Class`.

    Raises:
        BadInput: If `path` cannot be imported, or names anything else.
    """
    method_class = resolve_object(path, "method")
    if not (isinstance(method_class, type) and issubclass(method_class, Method)):
        raise BadInput(f"{path} is not a subclass of trainables.method.Method")
    return method_class
