site_name: sweep
site_description: Hyperparameter sweeps for unsupervised domain adaptation, on Ray Tune
strict: true
use_directory_urls: false # Links then also work from file:// URLs.

theme:
  name: material
  font: false # Web fonts would be requested from a third party.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: indigo}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo}
extra_css: [site_hooks/site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

exclude_docs: |
  /examples/
  /site_hooks/*.py
  __pycache__/
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

hooks:
  - docs/site_hooks/root_pages.py
  - docs/site_hooks/reference.py
  - docs/site_hooks/mathml.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            preload_modules: [search_spaces]
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

nav:
  - Home: index.md
  - getting-started.md
  - Guides:
      - guides/own-images.md
      - guides/labels.md
      - guides/export.md
      - guides/studies.md
      - guides/custom-methods.md
      - guides/debugging.md
      - guides/results.md
      - guides/clusters.md
  - Concepts:
      - concepts/overview.md
      - concepts/methods.md
      - concepts/papers.md
      - concepts/model-selection.md
      - concepts/statistics.md
      - concepts/splits.md
      - concepts/inputs.md
      - concepts/confidence.md
      - concepts/bibliography.md
  - Reference:
      - reference/cli.md
      - reference/api.md
      - reference/studies.md
      - reference/settings.md
      - reference/data-formats.md
      - reference/tables.md
      - reference/run-directory.md
      - reference/exported-models.md
  - Benchmarks:
      - benchmarks/accuracy.md
      - benchmarks/replication.md
      - benchmarks/error-rates.md
      - benchmarks/speed.md
  - Project:
      - limits.md
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
