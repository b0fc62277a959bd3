"""The precedence of config sources, and how `--dry-run` and `list` show the resolved settings."""

from hypothesis import given
from hypothesis import strategies as st

from search_spaces.schema import ConfigSource
from sweep.config.settings import resolve_method_settings
from tests.support.helpers import prepare_study, write_study
from trainables.methods.coral import Coral

SOURCE_BUILDERS = {
    "empty": lambda lr: ConfigSource(),
    "bare key": lambda lr: ConfigSource(settings={"lr": lr}),
    "qualified key": lambda lr: ConfigSource(settings={"coral.lr": lr, "lr": 0.5}),
    "other method": lambda lr: ConfigSource(settings={"adda.lr": lr}),
    "search": lambda lr: ConfigSource(search={"lr": [lr]}),
}


@given(st.lists(st.sampled_from(list(SOURCE_BUILDERS)), max_size=5))
def test_last_source_that_sets_value_wins_and_is_recorded(source_kinds):
    sources = {str(index): SOURCE_BUILDERS[kind](index + 1.0) for index, kind in enumerate(source_kinds)}
    resolved = resolve_method_settings("coral", Coral, sources)
    setter_indices = [
        index for index, kind in enumerate(source_kinds) if kind in ("bare key", "qualified key")
    ]
    if setter_indices:
        last_index = setter_indices[-1]
        assert (resolved.values["lr"], resolved.value_sources["lr"]) == (last_index + 1.0, str(last_index))
        assert ("lr" in resolved.space) == ("search" in source_kinds[last_index:])
    else:
        assert (resolved.values["lr"], resolved.value_sources["lr"]) == (0.005, "default")
        assert "lr" in resolved.space


def test_dry_run_shows_source_of_each_value(run_cli, tmp_path):
    study = write_study(tmp_path, families={"digits": {"settings": {"child.pause": 0.5}}})
    output = run_cli("run", study, "--set", "toy.steps=100", "--dry-run")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert "budget smoke image_size=16, max_images=256" in lines
    assert lines.count("--set steps=100") == 1
    assert "study steps=16, lr=0.02, noise=0.0, lr searched from 0.02 to 0.1" in lines
    assert "study, families.digits pause=0.5" in lines


def test_list_shows_method_settings_with_descriptions(run_cli, tmp_path):
    output = " ".join(run_cli("list", "coral").split())
    description = Coral.settings_class.model_fields["coral_schedule"].description
    assert f"coral_schedule falling among constant/rising/falling {description[:12]}" in output
    assert "for regression and steering" in output
    assert "coral_weight 10.0 from 1 to 300 (log)" in output
    assert "seconds to sleep" in run_cli("list", "child", "--study", write_study(tmp_path))


def test_task_budget_override_applies_to_one_task_and_budget(tmp_path):
    domains = {"source": "source.npz", "target": "target.npz"}
    override = {"budgets": {"smoke": {"settings": {"image_size": 20}}}}
    study = write_study(tmp_path, tasks={"overridden": domains | override, "default": domains})
    assert [task.shape[1] for task in prepare_study(study).manifest.tasks.values()] == [20, 16]
    assert prepare_study(study, budget="quick").manifest.tasks["overridden"].shape[1] == 28
