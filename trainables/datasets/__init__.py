"""Read, validate, split and decode datasets into the cache, and compute their frozen features.

`loading.open_domain` reads one domain, and `preparation.prepare` turns a source and a target into a task.
"""
