"""A generic engine for sweeps: it plans, schedules and records the jobs of Ray Tune Trainables.

It knows jobs, dependencies, searches and metrics, and nothing of images or domain adaptation. A client implements
the classes of `interfaces`, and connects the parts:

    planner = Planner(jobs, experiments, SearchConfig(trial_count=8))
    InProcessExecutor().run(Dispatcher(planner, launcher))
"""
