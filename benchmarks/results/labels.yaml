command: make accuracy ARGS="--data DIR --labels office31 pacs aerial"
commit: 24fda1a and ee5d88b
version: 0.2.0
hardware: a CPU whose model was not recorded
is_transcribed: true
tables:
  accuracy:
  - [data set, tasks, model, no labels, 10 labels, '30 labels (Office-31: 62)', 100 labels]
  - [Office-31, '12', logistic regression, '86.0', '86.9', '90.6', '92.6']
  - [Office-31, '12', '`sweep`', '91.8', '91.8', '94.2', '95.6']
  - [PACS, '12', logistic regression, '79.1', '90.0', '91.6', '93.4']
  - [PACS, '12', '`sweep`', '89.8', '92.5', '94.1', '94.7']
  - [aerial, '4', logistic regression, '44.1', '54.3', '62.5', '74.7']
  - [aerial, '4', '`sweep`', '47.7', '79.6', '85.6', '88.1']
  - ['PACS, extremely imbalanced', '6', logistic regression, '75.7', '96.2', '97.5', '97.5']
  - ['PACS, extremely imbalanced', '6', '`sweep`', '75.7', '97.5', '97.5', '97.5']
  details:
  - [quantity, measured]
  - ['error reduction against logistic regression, at 30 or 62 labels', '38% on Office-31, 30% on PACS, 62% on aerial photos; none on extremely imbalanced targets']
  - ['largest loss from adding labels, on any task', '3.3 points, or 2 of 61 test images']
  - ['coverage of the 95% interval, over 200 draws of 30 evaluation labels per model', '98.7% on average, and at least 93.5%']
  calibration:
  - [data set, no labels, '30 labels (Office-31: 62)', 100 labels, '100 labels, mean of single tasks']
  - [Office-31, '2.0', '4.8', '3.7', '3.5']
  - [PACS, '4.6', '1.6', '0.9', '3.5']
  - [aerial, '34.5', '2.5', '2.7', '6.0']
