command: make bench
commit: f5f4bbe
version: 0.2.0
hardware: 2 cores of a virtual AMD EPYC (AVX2, no bfloat16 instructions), with torch 2.14 and Ray 2.61
is_transcribed: true
tables:
  ratios:
  - [measurement, ratio, lowest, highest]
  - ['first read of 20,000 JPEGs', '0.82', '0.77', '0.93']
  - ['second read of 20,000 JPEGs', '26', '23', '40']
  - [predict with ResNet-18, '1.64', '1.46', '1.86']
