"""Resolves a study and the run options into a manifest. All input is validated here, before Ray starts.

`study.load_study` returns a `LoadedStudy`, `tasks.resolve_tasks` a `TaskConfig` for each of its tasks, and
`prepare.prepare_run` decodes their images and returns a `PreparedRun` with a `PreparedTask` for each.
"""
