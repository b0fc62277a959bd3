"""Extract the code blocks of a Markdown page, and run them at a tiny budget."""

import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import typer
from PIL import Image
from ray import tune

import sweep
from sweep.cli.app import app
from tests.support.helpers import ROOT
from tests.support.plots import skip_plot_rendering

CODE_BLOCK = re.compile(
    r'(?P<exemption><!-- not run: .*? -->\n)?^```(?P<language>\w*)(?: title="(?P<title>[^"]+)")?\n(?P<code>.*?)^```$',
    re.DOTALL | re.MULTILINE,
)
CLASSES = ("bike", "mug")
DEFAULT_SUBSETS = {"methods": "adabn", "hypotheses": "adaptation"}
"""The value of `--only` for an example that runs a whole built-in study."""


class CodeBlock(NamedTuple):
    language: str
    title: str | None
    code: str
    is_exempt: bool


def read_code_blocks(path):
    return [
        CodeBlock(match["language"], match["title"], match["code"], bool(match["exemption"]))
        for match in CODE_BLOCK.finditer(path.read_text(encoding="utf-8"))
    ]


def write_images(directory, count, *, is_labelled):
    """Write noisy images in which the bright half gives the class. A file's number modulo 2 is its class index."""
    generator = np.random.default_rng(list(str(directory.name).encode()))
    for index in range(count):
        pixels = generator.integers(0, 128, (16, 16), np.uint8)
        pixels[np.arange(16) // 8 == index % 2] += 100
        path = directory / (CLASSES[index % 2] if is_labelled else "") / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)


def get_small_options(study):
    """Return the options of `sweep.run` that make `study` cheap. `methods` must still learn, to export a model."""
    settings = {"steps": 30 if study == "methods" else 2, "evaluations": 1}
    return {"budget": "smoke", "seeds": 2, "trials": 0, "executor": "in-process", "set": settings}


def parse_command(arguments):
    """Raise if `arguments`, which follow `sweep`, name an unknown command or option, or lack a required one."""
    name, *remaining_arguments = arguments
    typer.main.get_command(app).commands[name].make_context(name, remaining_arguments)


class InProcessTuner:
    """Replaces `tune.Tuner`, which would start Ray. It trains one sampled configuration up to its first report."""

    def __init__(self, trainable, *, param_space, tune_config):
        self.trainable = trainable
        self.config = {
            name: value.sample() if isinstance(value, tune.search.sample.Domain) else value
            for name, value in param_space.items()
        }
        self.metric = tune_config.metric

    def fit(self):
        # Trainable.__init__ would look up the node's address and create a log directory.
        trainable = self.trainable.__new__(self.trainable)
        trainable.config = self.config
        trainable.setup(self.config)
        assert np.isfinite(trainable.step()[self.metric])


class ExampleRunner:
    """Runs pages' examples in `directory`, as a user would, and labels the images that `suggest` chooses.

    Args:
        directory: The working directory.
        run_cli: Runs the command line in this process, and fails unless its exit status is 0.
        monkeypatch: The pytest fixture.
    """

    def __init__(self, directory, run_cli, monkeypatch):
        self.run_cli = run_cli
        self.original_run = sweep.run
        self.monkeypatch = monkeypatch
        self.executed_count = 0
        monkeypatch.chdir(directory)
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setattr(tune, "Tuner", InProcessTuner)
        skip_plot_rendering(monkeypatch)

    def run_page(self, path):
        namespace = {}
        for block in read_code_blocks(path):
            if block.title:
                self._write_file(Path(block.title), block.code)
            elif block.language == "sh":
                for line in block.code.replace("\\\n", " ").splitlines():
                    self._run_command(shlex.split(line, comments=True), block.is_exempt)
            elif block.language == "python" and not block.is_exempt:
                with self.monkeypatch.context() as patch:
                    patch.setattr(sweep, "run", self._run_study)
                    exec(compile(block.code, str(path), "exec"), namespace)
                self.executed_count += 1

    def _write_file(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        # Register the module's entry with monkeypatch, so that an import of it does not outlive the test.
        self.monkeypatch.setitem(sys.modules, path.stem, None)
        del sys.modules[path.stem]

    def _run_study(self, study, **options):
        subset = [DEFAULT_SUBSETS[study]] if study in DEFAULT_SUBSETS else None
        return self.original_run(study, **{"only": subset, **options, **get_small_options(study)})

    def _run_command(self, words, is_exempt):
        """Run a `sweep` command, and check that a `make` target exists. Other programs are not run."""
        if words[:1] == ["make"]:
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        if "sweep" not in words:
            return
        arguments = words[words.index("sweep") + 1 :]
        if is_exempt:
            parse_command(arguments)
            return
        self.run_cli(*arguments, *self._get_extra_arguments(arguments))
        self.executed_count += 1
        if arguments[0] == "suggest":
            table = pd.read_csv("to-label.csv")
            table["label"] = [CLASSES[int(Path(path).stem) % 2] for path in table["path"]]
            table.to_csv("to-label.csv", index=False)

    def _get_extra_arguments(self, arguments):
        if arguments[0] == "export":
            return ["--no-onnx"]
        if arguments[0] != "run":
            return []
        study = arguments[1]
        options = get_small_options(study)
        extra_arguments = [f"--set={name}={value}" for name, value in options.pop("set").items()]
        extra_arguments += [f"--{name}={value}" for name, value in options.items()]
        if study in DEFAULT_SUBSETS and "--only" not in arguments:
            extra_arguments.append(f"--only={DEFAULT_SUBSETS[study]}")
        return extra_arguments
