"""Model recommendation as a client of the engine."""

from dataclasses import dataclass

from sweep.engine.planner import Planner
from sweep.experiments.templates import Templates


@dataclass(frozen=True)
class CandidateModels:
    """Requests each method at its tuned settings, for each seed. These are the models that can be exported."""

    templates: Templates
    seed_count: int

    def request_jobs(self, planner: Planner) -> None:
        seed_numbers = range(1, self.seed_count + 1)
        for task, templates in self.templates.items():
            planner.plan.methods[task] = {
                method: [
                    planner.request_job(template, seed, keep_checkpoint=True).key for seed in seed_numbers
                ]
                for method, template in templates.items()
            }
