"""Which methods and hypotheses a prepared run has."""

from tests.support.helpers import prepare_study, write_study


def test_method_without_required_layers_is_excluded_with_reason(tmp_path):
    study = write_study(tmp_path)
    study.write_text("{tasks: {stripes: {source: source.npz, target: target.npz}}, methods: [adabn, mcc]}")
    manifest = prepare_study(study, budget="smoke").manifest
    assert list(manifest.tasks["stripes"].methods) == ["source-only", "mcc"]
    assert [hypothesis.name for hypothesis in manifest.hypotheses] == ["mcc"]
    assert manifest.notes == ["adabn is left out on stripes: the network has no batch norm."]

    manifest = prepare_study(study, budget="smoke", set={"network": "convnet"}).manifest
    assert "adabn" in manifest.tasks["stripes"].methods


def test_only_hypotheses_from_methods_list_are_marked_generated(tmp_path):
    manifest = prepare_study(write_study(tmp_path, methods=["toy"])).manifest
    is_generated = {hypothesis.name: hypothesis.is_generated for hypothesis in manifest.hypotheses}
    assert is_generated == {"toy": True, "noise": False}
