name: integrity
description: Looks for GPUs that compute wrongly, with every instruction and real training, cool and hot.
# A marginal unit may fail only at the highest clock, or only when it is hot and at the power limit.
phases:
  - workload: instructions
    heat: none
    duration: 45s
  - workload: instructions
    duration: 2 min
  # It does not apply where PyTorch is not installed.
  - workload: replay
    duration: 1 min
