"""The licenses of pretrained weights."""

from pathlib import Path

BUNDLED_TEXTS = {"apache-2.0": Path(__file__).with_name("apache-2.0.txt")}
"""License texts by identifier. They name no copyright holder, so they apply to every model."""


def get_timm_license(name: str) -> str:
    """Return the license that timm declares for the pretrained model `name`, or "" if it declares none."""
    import timm

    name = name.removeprefix("hf-hub:timm/").partition("@")[0]
    if not timm.is_model(name):
        return ""
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:  # The installed timm does not know the tag.
        return ""
    return (config.license or "") if config else ""
