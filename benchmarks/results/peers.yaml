command: make bench
commit: f5f4bbe
version: 0.2.0
hardware: 2 cores of a virtual AMD EPYC (AVX2, no bfloat16 instructions), with torch 2.14 and Ray 2.61
is_transcribed: true
tables:
  ratios:
  - [measurement, ratio, lowest, highest]
  - ['step of coral, against skada', '1.68', '1.10', '2.38']
  - ['step of coral, against plain loop', '1.48', '1.01', '1.98']
  - ['step of adda, against pytorch-adapt', '1.84', '1.53', '2.25']
  - ['step of adda, against plain loop', '1.64', '1.51', '1.96']
  - ['step of dann, against skada', '1.46', '1.28', '1.57']
  - ['step of dann, against plain loop', '1.36', '1.24', '1.48']
  - ['step of mcc, against skada', '1.59', '1.39', '1.79']
  - ['step of mcc, against plain loop', '1.54', '1.36', '1.87']
