command: python -m benchmarks.limits driver, kills or comma
commit: 39bd206 and 2f6483c
version: 0.2.0
hardware: 2 cores of a virtual AMD EPYC (AVX2, no bfloat16 instructions), with torch 2.14 and Ray 2.61
is_transcribed: true
tables:
  limits:
  - [quantity, measured]
  - ['driver throughput, on jobs of one step', '130 jobs a second over 500 jobs, in 1.0 GB; 103 a second over 5,000, in 1.1 GB']
  - ['`report`, on those two runs', 3.5 s and 5.8 s]
  - [20 random kills of a sweep of 888 jobs, 'complete tables, and no finished job lost or trained again']
  - [preparing comma.ai's layout at 80×160, '18 s for 10,000 frames and 77 s for 100,000, in 1.0 GB. Most generated frames are blank and cost no disk read, so real files will be slower']
