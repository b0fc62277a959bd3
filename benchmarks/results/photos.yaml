command: make bench
commit: f5f4bbe
version: 0.2.0
hardware: 2 cores of a virtual AMD EPYC (AVX2, no bfloat16 instructions), with torch 2.14 and Ray 2.61
is_transcribed: true
tables:
  ratios:
  - [measurement, ratio, lowest, highest]
  - ['methods on 1,500 photos, against logistic regression, from one run of each', '0.80', '0.80', '0.80']
