"""Phrases that describe a task's backbones and preprocessing in captions and model cards."""

from trainables.task import FEATURES, PIXELS, Task


def describe_backbone(task: Task) -> str:
    """Return a phrase such as `frozen resnet18.a1_in1k at revision COMMIT`, for a task with a backbone."""
    backbone = task.backbone
    assert backbone
    if backbone.frozen:
        phrase = f"frozen {backbone.name}" if backbone.pretrained else f"frozen, untrained {backbone.name}"
    else:
        phrase = (
            f"fine-tuned {backbone.name}" if backbone.pretrained else f"{backbone.name} trained from scratch"
        )
    if backbone.provenance and backbone.provenance.revision:
        phrase += f" at revision {backbone.provenance.revision}"
    if backbone.frozen and backbone.precision != "float32":
        phrase += f" in {backbone.precision}"
    return phrase


def describe_preprocessing(task: Task) -> list[str]:
    """Return a phrase for the images' crop and size, and another if augmentation mirrors them."""
    phrases = [_describe_crop(task)]
    if task.classes and task.mirror_images:
        phrases.append("mirrored in augmentation")
    return phrases


def describe_extra_inputs(task: Task) -> list[str]:
    """Return a phrase for each input of `task` that the setting `inputs` added."""
    phrases = []
    for name in task.inputs:
        if name not in (PIXELS, FEATURES):
            input_task = task.select_inputs([name])
            phrases.append(
                f"the input {name} is {describe_backbone(input_task)} on {_describe_crop(input_task)}"
            )
    return phrases


def _describe_crop(task: Task) -> str:
    size = f"{task.shape.height}×{task.shape.width}"
    crops = task.crops.values()
    if any((crop.top, crop.bottom) != (0, 1) for crop in crops):
        return "cropped to the road"
    if any(crop.center_fraction for crop in crops):
        return f"images cropped to their centre at {size}"
    return f"whole images resized to {size}"
