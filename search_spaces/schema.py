"""The schema of study and budget files. The docs' reference and JSON Schema are generated from it."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt, model_validator

from search_spaces.errors import BadInput, UnknownNameError
from search_spaces.task_types import DatasetFamily, TaskTypeName

MAX_SEEDS = 1000
MAX_TRIALS = 2000

SettingValue = bool | int | float | str | list[int | float | str] | None
Name = Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)]
TrialCount = Annotated[int, Field(ge=0, le=MAX_TRIALS)]


class StrictModel(BaseModel):
    """An immutable model that rejects unknown keys, NaN and infinity."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        """Suggest the closest key, which pydantic's error for an extra key does not."""
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise UnknownNameError("key", key, cls.model_fields)
        return data


class Range(StrictModel):
    """A numeric search interval."""

    low: int | float
    """The lower bound, inclusive."""
    high: int | float
    """The upper bound, inclusive."""
    log: bool = False
    """Whether to sample on a logarithmic scale. It requires a positive `low`."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low >= self.high:
            raise BadInput(f"low ({self.low}) must be below high ({self.high})")
        if self.log and self.low <= 0:
            raise BadInput(f"a log range needs a positive low, not {self.low}")
        return self


class Arm(StrictModel):
    """One experimental condition of a hypothesis."""

    method: Name
    """The method that this arm trains."""
    settings: dict[str, SettingValue] = {}
    """Overrides of the tuned settings. A bare key applies to `method`, and `PARENT.KEY` to a parent."""
    extend_by: Name | None = None
    """A method whose step count is added to this arm's, for a comparison at equal total steps."""


class Comparison(StrictModel):
    """A paired comparison of two arms."""

    arm: Name
    """The arm that is claimed to be better."""
    baseline: Name
    """The arm that it is compared with."""
    paper_says: str | dict[str, str] | None = None
    """The published finding, which overrides the hypothesis's. A mapping gives one finding for each
    substring of a target's name, and `default` for the other targets."""


class Hypothesis(StrictModel):
    """A claim to test. It needs either `vary` with `levels`, or `arms`."""

    claim: str
    """The claim in one sentence, as the report shows it."""
    kind: TaskTypeName | None = None
    """The task type that it applies to; `regression` includes steering. By default, all that its methods
    support."""
    targets: list[str] = []
    """If given, it applies only to targets whose name contains one of these strings."""
    vary: str | None = None
    """The setting to vary, as `METHOD.SETTING`."""
    levels: list[SettingValue] = []
    """The values of `vary`. Each becomes an arm."""
    arms: dict[Name, Arm] = {}
    """The arms by name, as an alternative to `vary` and `levels`."""
    comparisons: list[Comparison] = []
    """The pairs of arms to test. By default, the last arm against each of the others."""
    metrics: list[str] = []
    """The metrics to test. By default, those of the task type."""
    margins: dict[str, NonNegativeFloat] = {}
    """By metric, the equivalence margin: the smallest effect that matters. By default, the metric's."""
    paper_says: str = ""
    """The published finding, which the report shows next to the verdict."""
    paper: str = ""
    """The paper's evidence for that finding."""

    @model_validator(mode="after")
    def _check_arms(self) -> Self:
        if bool(self.vary) == bool(self.arms) or bool(self.vary) != bool(self.levels):
            raise BadInput("give either `vary` with `levels`, or `arms`")
        if self.vary and "." not in self.vary:
            raise BadInput(f"`vary` must have the form method.setting, not {self.vary}")
        arm_names = list(self.get_arms())
        if len(arm_names) < max(2, len(self.levels)):
            raise BadInput("a hypothesis needs at least two arms, all different")
        for comparison in self.comparisons:
            for name in (comparison.arm, comparison.baseline):
                if name not in arm_names:
                    raise UnknownNameError("arm", name, arm_names)
            if comparison.arm == comparison.baseline:
                raise BadInput(f"{comparison.arm} is compared with itself")
        return self

    def get_arms(self) -> dict[str, Arm]:
        """Return `arms`, or one arm for each of `levels`."""
        if not self.vary:
            return self.arms
        method, _, setting = self.vary.rpartition(".")
        return {_format_level(level): Arm(method=method, settings={setting: level}) for level in self.levels}

    def get_comparisons(self) -> list[Comparison]:
        """Return `comparisons`, or the last arm against each of the others."""
        *baselines, last_arm = self.get_arms()
        return self.comparisons or [Comparison(arm=last_arm, baseline=baseline) for baseline in baselines]


def _format_level(level: SettingValue) -> str:
    if isinstance(level, bool):
        return "on" if level else "off"
    return str(level) or "none"


class ConfigSource(StrictModel):
    """Values and search spaces of settings."""

    settings: dict[str, SettingValue | dict[str, Any]] = {}
    """Fixed values. `METHOD.KEY` applies to one method, and a bare key to every method that has it, or to the
    images. A setting with a fixed value is not searched.
    The value of the image setting `inputs` is a mapping."""
    search: dict[str, Range | list[SettingValue]] = {}
    """Search spaces: a range, or a list of choices. Keys are as in `settings`."""


class TaskSpec(StrictModel):
    """A pair of a labelled source domain and a target domain."""

    source: str | Annotated[list[str], Field(min_length=1)]
    """A built-in domain or a path. A list of them is merged into one source."""
    target: str
    """A built-in domain or a path."""
    also_test_on: list[str] = []
    """Distortions of the target, each of which gets a separate test set."""
    budgets: dict[str, ConfigSource] = {}
    """By budget name, overrides that apply to this task only."""

    @property
    def sources(self) -> list[str]:
        """`source` as a list."""
        return [self.source] if isinstance(self.source, str) else self.source


class PublishedResult(StrictModel):
    """A value from a paper, which the report shows next to the measured one."""

    table: str
    """The paper and the table that the value is from."""
    kind: TaskTypeName
    """The task type that it applies to."""
    method: str
    """The method that achieved it."""
    metric: str
    """The metric that it measures."""
    value: float
    """The published value. An accuracy is a fraction, not a percentage."""
    target: str = ""
    """If given, it applies only to targets whose name contains this string."""


class Budget(StrictModel):
    """A preset for the size of a run."""

    seeds: int = Field(ge=2, le=MAX_SEEDS)
    """The number of seeds that every arm gets."""
    max_seeds: int | None = Field(None, ge=2, le=MAX_SEEDS)
    """The number of seeds that an inconclusive comparison can get, in a study that has `hypotheses`."""
    trials: TrialCount
    """The number of trials in each search. There is one search for each method and seed."""
    parallel_trials: PositiveInt
    """The maximum number of concurrent trials in one search."""
    families: dict[DatasetFamily, ConfigSource]
    """Settings and search spaces, by data set family."""


class Study(ConfigSource):
    """A study file: the tasks, methods and hypotheses of a run. It needs a method or a hypothesis."""

    description: str = ""
    """One line, for `sweep list` and the report."""
    borrow: dict[Name, list[Name]] = {}
    """By built-in study, the hypotheses to include from it. The name `published` includes its results."""
    tasks: dict[Name, TaskSpec] = {}
    """The tasks by name. By default, `digits` and `roads`. `--source` and `--target` replace them."""
    define: dict[Name, str] = {}
    """Custom methods: a name, and an import path such as `my_module:MyMethod`."""
    scores: dict[Name, str] = {}
    """Custom label-free scores: a name, and the import path of a function."""
    methods: list[Name] = []
    """Methods to train and compare with `source-only`, on each task that they support."""
    on_features: list[Name] = []
    """Replaces `methods` on tasks that have a backbone, which then stays frozen at every budget."""
    hypotheses: dict[Name, Hypothesis] = {}
    """The hypotheses to test, by name."""
    cross: list[Name] = []
    """Hypotheses that vary different settings of one method, and share their jobs in a fractional
    factorial design."""
    budget: str = "quick"
    """The default budget: `smoke`, `quick` or `full`."""
    trials: TrialCount | dict[str, TrialCount] | None = None
    """The number of trials in each search, for all budgets or by budget name. By default, the budget's."""
    search_by: str | None = None
    """The label-free score that searches maximise, on the tasks that have it."""
    select_by: str | None = None
    """Like `search_by`, and it also selects the method to recommend."""
    families: dict[DatasetFamily, ConfigSource] = {}
    """By data set family, overrides of this study's `settings` and `search`."""
    budgets: dict[str, dict[DatasetFamily, ConfigSource]] = {}
    """By budget name and data set family, overrides that take precedence over `families`."""
    published: list[PublishedResult] = []
    """Published results to show next to the measured ones."""
    notes: list[str] = []
    """Caveats that are printed before training and included in the report."""

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not (self.methods or self.on_features or self.hypotheses or self.borrow):
            raise BadInput("a study needs `methods` or `hypotheses`")
        return self
