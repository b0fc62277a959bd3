command: make accuracy ARGS="--data DIR --strangers"
commit: 24fda1a
version: 0.2.0
hardware: a CPU whose model was not recorded
is_transcribed: true
tables:
  detection:
  - [out-of-distribution images, data set, AUROC of `strangeness`, true positive rate, false positive rate]
  - [another data set, Office-31, '0.996', 94%, 2%]
  - [another data set, PACS, '0.955', 79%, 2%]
  - [another data set, aerial, '1.000', 100%, 4%]
  - [new classes, Office-31, '0.923', 52%, 3%]
  - [new classes, PACS, '0.923', 59%, 3%]
  - [new classes, aerial, '0.579', 9%, 11%]
