command: sweep run methods --source pacs/photo --target sketches --labels to-label.csv --out run
commit: c2a44c3
version: 0.3.0
hardware: a CPU whose model was not recorded
is_transcribed: true
tables:
  methods:
  - [method, accuracy (%), recommended]
  - [linear-probe, '65.3 [50.3, 78.5]', '']
  - [graph + anchored-mixture + aligned-graph (ensemble), '74.0 [59.7, 85.4]', '']
  - [labelled-probe (ensemble), '86.0 [73.3, 94.2]', 'yes']
