command: make gpu
commit: aa9472c
version: 0.2.0
hardware: one NVIDIA H100 and 16 Intel Xeon cores, with torch 2.11 and CUDA 13
is_transcribed: true
values: {smoke_seconds: 54, sharing_throughput: 0.9}
tables:
  steps:
  - [training step, speed-up from CUDA graphs, speed-up from bfloat16]
  - ['`adda` on digits', '4.6', '1.09']
  - ['`self-training` on digits', '6.1', '1.03']
  - ['`cyclic-gan` at 12×24', '5.4', '0.85']
  - ['`cyclic-gan` at 80×160', not measured, '1.39, from 22.3 ms']
