"""Infer which columns of a table hold the fields of the annotation schema. `pipeline` lists the stages."""
