# Python comes from conda-forge, and pip installs what pyproject.toml lists.
name: sweep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --editable .[dev]
