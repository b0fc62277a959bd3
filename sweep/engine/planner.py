"""Computes which jobs a run needs, as a pure function of its experiments and its records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from analysis.run_store.job_records import Job, Plan, Search, Settings, Stage, compute_digest
from analysis.run_store.job_store import JobStore
from search_spaces.distributions import move_into_space
from sweep.engine.interfaces import JobTemplate

REPLICATE_SEED_OFFSET = 10_000
"""Seed number k of replicate r trains with the random seed 10,000 r + k."""
SEARCH_SEED_OFFSET = 5_000
"""Added to that random seed in a search, so that no confirmation run uses a seed that chose its settings."""


class Experiment(Protocol):
    """A client of the engine: a question that needs jobs."""

    def request_jobs(self, planner: "Planner") -> None:
        """Call `planner.request_job` for each job that is needed, given the records so far."""


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The size of every search of a run.

    Attributes:
        trial_count: The trials of one search. Below 2, nothing is searched.
        parallel_trials: How many trials of one search may run at once.
        replicate: Selects a disjoint set of random seeds.
    """

    trial_count: int = 0
    parallel_trials: int = 1
    replicate: int = 0


class Planner:
    """Expands the experiments' requests into a graph of jobs and searches.

    Seeds share nothing: each has its own search of every method, and its own parent jobs. A job whose settings
    depend on an unfinished search is represented by a provisional job, so that the plan has its full size from
    the start. `build_plan` returns the same plan for the same records, so a resumed run is a fresh run.

    Attributes:
        templates: The template of each planned job, by task and method.
        due_proposals: The search and index of each trial whose settings can be sampled now.
        blocked_keys: The trials that have their settings, but wait for an earlier trial that is being retrained.
        checkpointed_keys: The jobs whose final checkpoint an experiment has asked for.
    """

    def __init__(self, jobs: JobStore, experiments: Sequence[Experiment], config: SearchConfig) -> None:
        self.jobs = jobs
        self.experiments = experiments
        self.config = config
        self.templates: dict[tuple[str, str], JobTemplate] = {}
        self.due_proposals: list[tuple[Search, int]] = []
        self.blocked_keys: set[str] = set()
        self.checkpointed_keys: set[str] = set()
        self._searches: dict[tuple[JobTemplate, int], Search] = {}
        self._proposals: dict[str, dict[int, Settings]] = {}
        self._job_cache: dict[tuple[Any, ...], Job] = {}

    @property
    def plan(self) -> Plan:
        """The plan so far. It is the job store's while it grows, so that an experiment can analyze it."""
        return self.jobs.plan

    def build_plan(self) -> Plan:
        """Replace the job store's plan by the one that its records now call for, and return it."""
        self.jobs.plan = Plan()
        self.due_proposals = []
        self.blocked_keys = set()
        self.checkpointed_keys = set()
        self._searches = {}
        for experiment in self.experiments:
            experiment.request_jobs(self)
        return self.plan

    def request_job(
        self,
        template: JobTemplate,
        seed_number: int,
        overrides: Mapping[str, Settings] | None = None,
        *,
        keep_checkpoint: bool = False,
    ) -> Job:
        """Add a confirmation run to the plan, with its parents and the searches that choose their settings.

        Args:
            template: What to train.
            seed_number: Which seed, from 1.
            overrides: By method, the settings that replace those of its search's winner. They may be a parent's.
            keep_checkpoint: Whether to keep its final checkpoint. A parent's is always kept.

        Returns:
            The job. Equal requests return the same job.
        """
        overrides = overrides or {}
        parents = self._request_parents(template, seed_number, overrides)
        search = self._request_search(template, seed_number)
        tuned = self.plan.jobs[search.trials[search.winner or 0]].settings if search else template.settings
        requested = overrides.get(template.method, {})
        changed = {name: value for name, value in requested.items() if value != tuned[name]}
        assignments = [f"{name}={value}" for name, value in changed.items()]
        job = self._add_job(
            template,
            settings=tuned | changed,
            seed=self.get_random_seed(seed_number),
            parents=parents,
            stage="confirm",
            label=" ".join([*assignments, f"seed {seed_number}"]),
            placeholder=search.id if search and search.winner is None else None,
        )
        if keep_checkpoint:
            self.checkpointed_keys.add(job.key)
        return job

    def get_random_seed(self, seed_number: int) -> int:
        return REPLICATE_SEED_OFFSET * self.config.replicate + seed_number

    def get_template(self, item: Job | Search) -> JobTemplate:
        return self.templates[item.task, item.method]

    def save_proposal(self, search: Search, trial_index: int, settings: Settings) -> None:
        """Store the settings that were sampled for one of `due_proposals`."""
        self.jobs.save_proposal(search.id, trial_index, settings)
        self._proposals[search.id][trial_index] = settings

    def _request_parents(
        self, template: JobTemplate, seed_number: int, overrides: Mapping[str, Settings]
    ) -> dict[str, Job]:
        return {
            parent.method: self.request_job(parent, seed_number, overrides) for parent in template.parents
        }

    def _request_search(self, template: JobTemplate, seed_number: int) -> Search | None:
        """Return the template's search for this seed, or None if there is nothing to search."""
        if self.config.trial_count < 2 or not template.space:
            return None
        if (template, seed_number) in self._searches:
            return self._searches[template, seed_number]
        parents = self._request_parents(template, seed_number, {})
        first_trial = self._add_job(
            template,
            settings=move_into_space(template.space, template.settings),
            seed=self.get_random_seed(seed_number) + SEARCH_SEED_OFFSET,
            parents=parents,
            stage="tune",
            label=_format_trial_label(0, seed_number),
        )
        search = Search(
            id=compute_digest(
                first_trial.key, template.space, template.objective.digest, self.config.parallel_trials
            ),
            task=template.task,
            method=template.method,
            seed=seed_number,
            trials=[first_trial.key],
            winner=None,
        )
        self._add_later_trials(template, search, first_trial, parents)
        if all(self.jobs.has_ended(key) for key in search.trials):
            search.winner = template.objective.select_best_index(search.trials)
        self.plan.searches.append(search)
        self._searches[template, seed_number] = search
        return search

    def _add_later_trials(
        self, template: JobTemplate, search: Search, first_trial: Job, parents: Mapping[str, Job]
    ) -> None:
        """Trial n waits for the trials up to n − `parallel_trials`, so that timing cannot change a search."""
        if search.id not in self._proposals:
            self._proposals[search.id] = (
                {} if first_trial.provisional else self.jobs.read_proposals(search.id)
            )
        ended_count = 0
        earlier_keys = {first_trial.key}
        for index in range(1, self.config.trial_count):
            while ended_count < index and self.jobs.has_ended(search.trials[ended_count]):
                ended_count += 1
            may_start = not first_trial.provisional and ended_count > index - self.config.parallel_trials
            proposal = self._proposals[search.id].get(index)
            if may_start and proposal is None:
                self.due_proposals.append((search, index))
            trial = self._add_job(
                template,
                settings=first_trial.settings | (proposal or {}),
                seed=first_trial.seed,
                parents=parents,
                stage="tune",
                label=_format_trial_label(index, search.seed),
                search_id=search.id,
                placeholder=f"{search.id} {index}" if proposal is None else None,
            )
            if not may_start and trial.key not in earlier_keys:
                self.blocked_keys.add(trial.key)
            earlier_keys.add(trial.key)
            search.trials.append(trial.key)

    def _add_job(
        self,
        template: JobTemplate,
        *,
        settings: Settings,
        seed: int,
        parents: Mapping[str, Job],
        stage: Stage,
        label: str,
        search_id: str | None = None,
        placeholder: str | None = None,
    ) -> Job:
        """Add a job unless the plan has its key. `placeholder` names the choice that a provisional job awaits."""
        parent_keys = {name: parent.key for name, parent in parents.items()}
        cache_key = (template, repr(settings), seed, *parent_keys.values(), search_id, placeholder)
        if cache_key not in self._job_cache:
            self.templates[template.task, template.method] = template
            key = compute_digest(
                template.code_digest,
                template.input_digest,
                settings,
                seed,
                parent_keys,
                search_id,
                placeholder,
                template.get_key_suffix(stage, seed),
            )
            self._job_cache[cache_key] = Job(
                key=key,
                task=template.task,
                method=template.method,
                settings=settings,
                seed=seed,
                parents=parent_keys,
                stage=stage,
                label=label,
                code=template.code_digest,
                search=search_id,
                provisional=bool(placeholder) or any(parent.provisional for parent in parents.values()),
            )
        job = self._job_cache[cache_key]
        return self.plan.jobs.setdefault(job.key, job)


def _format_trial_label(trial_index: int, seed_number: int) -> str:
    return f"trial {trial_index} for seed {seed_number}"
