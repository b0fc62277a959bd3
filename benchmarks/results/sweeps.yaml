command: make bench
commit: f5f4bbe
version: 0.2.0
hardware: 2 cores of a virtual AMD EPYC (AVX2, no bfloat16 instructions), with torch 2.14 and Ray 2.61
is_transcribed: true
tables:
  ratios:
  - [measurement, ratio, lowest, highest]
  - ['sweep of adaptation, against the stock script', '4.07', '4.02', '4.11']
  - ['sweep of adaptation, against it with reused actors and saved phases', '2.64', '2.61', '2.67']
  - ['sweep of discriminator-sharing, against the stock script', '3.68', '3.46', '3.89']
  - ['sweep of discriminator-sharing, against it with reused actors and saved phases', '2.49', '2.35', '2.64']
