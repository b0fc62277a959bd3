"""Read the dataset at a path into a `Domain`.

Every file under the path is used, is known to be ignorable, or is named in a note or an error. Input that
can be read in several ways raises `AmbiguousDatasetError`, with the options that resolve it.

The subpackages, from the highest layer to the lowest:

- `layouts`: one adapter for each way to store a dataset, such as class directories, arrays, or images with
  annotation tables. `layouts.registry.read_path` is the entry point.
- `assembly`: selects a dataset's tables, locates their images and builds the domain.
- `inference`: maps a table's columns to the annotation schema.
- `formats`: one adapter for each annotation file format, such as CSV or COCO.

`schema` defines the annotation records that these layers exchange. To support another annotation tool,
add an `ExportAdapter` to `formats.registry.FORMATS`.
"""
