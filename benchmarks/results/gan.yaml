command: make bench
commit: f5f4bbe
version: 0.2.0
hardware: 2 cores of a virtual AMD EPYC (AVX2, no bfloat16 instructions), with torch 2.14 and Ray 2.61
is_transcribed: true
tables:
  ratios:
  - [measurement, ratio, lowest, highest]
  - ['step of phase 2 at 16×32, against plain loop', '1.45', '1.01', '1.72']
  - ['step of phase 3 at 16×32, against plain loop', '1.66', '1.52', '2.00']
  - ['step of phase 2 at 80×160, against plain loop', '1.57', '1.09', '1.88']
  - ['step of phase 3 at 80×160, against plain loop', '1.46', '1.26', '1.63']
