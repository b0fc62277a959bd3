command: sweep run methods --source pacs/photo --target sketches --out run
commit: 8d19569
version: 0.2.0
hardware: 2 CPU cores
is_transcribed: true
tables:
  times:
  - ['step, on 1,600 images', seconds]
  - [the first `run`, '267']
  - ['`suggest`, `run --labels` and `export` together', '50']
