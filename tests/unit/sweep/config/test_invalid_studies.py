"""Studies and settings that are malformed or exceed a limit."""

import pytest

from search_spaces.errors import BadInput
from search_spaces.loader import read_study
from search_spaces.schema import ConfigSource
from sweep.config.options import parse_assignments
from sweep.config.settings import check_setting_names

BILLION_LAUGHS = "a0: &a0 [x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(10)
)
NESTED_ALIASES = "a0: &a0 x\n" + "".join(f"a{level + 1}: &a{level + 1} [*a{level}]\n" for level in range(99))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BILLION_LAUGHS, "line 6: more than 1 MB or 50,000 values"),
        ("methods: " + "[" * 1000, "32 levels"),
        (NESTED_ALIASES, "after expanding aliases"),
        ("methods: &a [*a]", "recursive alias"),
        ("trials: 1" + ":59" * 999, "number longer than"),
        ("notes: [2024-13-01]", "line 1: invalid timestamp"),
        (r'notes: ["\U99999999"]', "out of range"),
        ("trials: !!bool maybe", "invalid bool"),
    ],
    ids=range(8),
)
def test_study_beyond_a_limit_is_rejected(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(BadInput, match=message):
        read_study(tmp_path / "study.yaml")


def test_command_line_setting_has_same_limits_as_study():
    with pytest.raises(BadInput, match="--set takes"):
        parse_assignments(["steps=" + "[" * 1000])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("description:\xa0Shapes\nmethods: [coral]\n", "line 1: it has a no-break space"),
        ("methods: [coral]\nsettings:\n  lr: 0.1\n\xa0\xa0steps: 5\n", "line 4: it has a no-break space"),
        ("methods: [coral,\u3000dann]\n", "line 1: it has an? ideographic space"),
        ("methods: [coral\u200b]\n", "line 1: it has a zero width space"),
        ("methods:\n\t- coral\n", "line 2: it has a tab"),
        ("", "is empty"),
        ("# A comment.\n", "is empty"),
        ("- coral\n", "must be a mapping"),
    ],
)
def test_study_error_names_cause(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text, "utf-8")
    with pytest.raises(BadInput, match=message):
        read_study(tmp_path / "study.yaml")


def test_no_break_space_within_text_is_kept(tmp_path):
    (tmp_path / "study.yaml").write_text("description: 5\xa0km\nmethods: [coral]\n", "utf-8")
    assert read_study(tmp_path / "study.yaml").description == "5\xa0km"


@pytest.mark.parametrize(
    "source", [ConfigSource(search={"image_size": [16, 32]}), ConfigSource(settings={"coral.views": 1})]
)
def test_image_setting_cannot_be_searched_or_set_for_one_method(source):
    with pytest.raises(BadInput, match="is an image setting"):
        check_setting_names(source, [])
