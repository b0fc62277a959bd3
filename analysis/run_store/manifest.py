"""The schema of run.json: a study with every default resolved, and a description of its data."""

from typing import Any, NamedTuple

from analysis.run_store.job_records import Record, Settings
from search_spaces.task_types import TaskTypeName


class InterimAnalysis(NamedTuple):
    """One analysis of a group sequential test."""

    seed_count: int
    """The number of seeds after which the inconclusive comparisons are tested."""
    alpha_weight: float
    """The fraction of the significance level that this analysis spends."""


class MethodInfo(Record):
    """A method as it is configured for one task."""

    import_path: str
    parents: list[str]
    """The methods whose checkpoints it starts from."""
    predicts: bool
    """False for a phase that only prepares a later one, such as an image translator."""
    uses_features: bool = False
    """Whether its inputs are the features of a frozen backbone, and not pixels."""
    label_digest: str = ""
    """The digest of the user-supplied target labels that it trains on. Empty if it trains on none."""
    input_digest: str = ""
    """The digest of the task with only the inputs that this method reads. Empty if it was not recorded."""
    objective: str
    """The name of the score that its search maximizes."""
    settings: Settings
    """Its settings before any search."""
    defaults: Settings = {}
    """The method's default values, which are its paper's, of the searched settings."""
    space: dict[str, Any]
    """The search space: a list of choices or a range for each searched setting."""
    code_digests: dict[str, str] = {}
    """A digest for each module that its jobs run, including those of its parents and the backbone."""


class TaskInfo(Record):
    """A source and a target domain, and the methods that are trained on them."""

    task_type: TaskTypeName
    source: str
    """The source's display name."""
    source_location: str
    """The source's built-in name or absolute path."""
    target: str
    """The target's display name."""
    target_location: str = ""
    """The target's built-in name or absolute path. Empty if it is unknown."""
    classes: list[str]
    """Empty for regression."""
    shape: tuple[int, int, int]
    """The channels, height and width of the model's input."""
    sizes: dict[str, int]
    """The number of images in each split."""
    rendered: bool
    """Whether the images are synthetic."""
    video: bool
    """Whether the target's images are consecutive frames."""
    whole_target: bool = False
    """Whether the protocol is transductive: models adapt to every target image, and are scored on all."""
    notes: list[str]
    """Further facts that a caption must state, such as the backbone."""
    digest: str
    """The digest of the inputs that jobs read."""
    content_digests: dict[str, str]
    """A digest for each part of the data, so that a message can name the part that has changed."""
    label_store_name: str
    """The file name stem of its label store and of its image index."""
    has_image_ids: bool = True
    """Whether its images are identified by content hash. If False, they are identified by path."""
    prefers_random_sample: bool = True
    """Whether a large enough random sample is scored alone while the test split is partly labelled."""
    label_limit: float | None = None
    """Images whose label exceeds this in absolute value are not scored."""
    constant_prediction: float
    """The class index or value that the constant baseline predicts."""
    constant_metrics: dict[str, float]
    """The constant baseline's metrics on the source."""
    validators: list[str]
    """The names of the label-free scores that are computed for its predictors."""
    custom_validators: dict[str, str] = {}
    """The `validators` that the study defines, each with the digest of its code."""
    recommend_by: str
    """The name of the rule that selects the recommended model."""
    methods: dict[str, MethodInfo]

    @property
    def scores(self) -> list[str]:
        """The public name of `validators`, which notebooks use."""
        return self.validators

    @property
    def label_free_methods(self) -> list[str]:
        """The methods that predict, and train on no target label."""
        return [name for name, method in self.methods.items() if method.predicts and not method.label_digest]

    @property
    def semi_supervised_method(self) -> str | None:
        """The method that trains on user-supplied target labels, if there is one."""
        return next((name for name, method in self.methods.items() if method.label_digest), None)

    @property
    def validation_slice(self) -> slice:
        """The position of the validation split in the image index, whose order is test, validate, train."""
        start = self.sizes["target_test"]
        return slice(start, start + self.sizes["target_validate"])


class ArmInfo(Record):
    """One experimental condition of a hypothesis."""

    method: str
    settings: dict[str, Settings] = {}
    """By method, the settings that override those of the search's best trial."""
    original_arm: str = ""
    """If this is a step-matched copy of one of the study's arms, the name of that arm."""


class ComparisonInfo(Record):
    """Two arms of a hypothesis that are tested against each other."""

    arm: str
    baseline: str
    paper_says: str
    """The verdict that the cited paper reports."""


class HypothesisInfo(Record):
    """A hypothesis as it is tested on one task."""

    name: str
    task: str
    claim: str
    paper: str
    """What the cited paper reports about the claim."""
    margins: dict[str, float]
    """The equivalence margin of each metric, in the order of the verdicts table."""
    arms: dict[str, ArmInfo]
    comparisons: list[ComparisonInfo]
    factors: dict[str, list[Any]] = {}
    """In a factorial design, the levels of every factor, including the one that this hypothesis varies."""
    is_generated: bool = False
    """Whether it was generated from the study's `methods` list, and not written by the user."""

    def get_display_name(self, arm: str) -> str:
        """Return the name of `arm` in the study. A step-matched copy has that of its original."""
        return self.arms[arm].original_arm or arm


class Manifest(Record):
    """The content of run.json."""

    study: str
    description: str
    budget: str
    command: str
    """The command line that resumes the run."""
    replicate: int = 0
    interim_analyses: list[InterimAnalysis]
    declared_analyses: list[InterimAnalysis]
    """The `interim_analyses` that were in effect before any confirmation job had a result."""
    uses_holm_correction: bool = False
    """Whether the comparisons of a family are corrected by Holm's procedure. If False, by Bonferroni's."""
    trials: int
    """The number of trials of each search."""
    parallel_trials: int
    search_per_seed: bool = True
    """Whether each seed has a separate search. If False, all seeds share one."""
    tasks: dict[str, TaskInfo]
    earlier_tasks: dict[str, TaskInfo] = {}
    """The tasks of previous commands in this run directory, each with every method that they requested."""
    hypotheses: list[HypothesisInfo]
    published: list[dict[str, Any]]
    """The results in the papers' tables that the study cites."""
    notes: list[str]
    versions: dict[str, str]
    hardware: str = ""
    stores_images: bool = True
    """False after `--no-images`: no output, event file or report then contains an image of the data."""
    has_probabilities: bool = True
    """Whether the outputs include class probabilities and predictions on the source, which ensembles need."""

    @property
    def seed_count(self) -> int:
        """The number of seeds that every arm and method is trained with."""
        return self.interim_analyses[0].seed_count

    @property
    def is_exploratory(self) -> bool:
        """Whether the seed counts were changed after results were seen."""
        return self.interim_analyses != self.declared_analyses
