name: fabric
description: PCIe, every pair of GPUs, NCCL within and between nodes, and the network rail by rail.
phases:
  # A staggered copy tests the GPU's own link. Copies that run together test the shared switches and memory.
  - workload: pcie
    direction: [h2d, d2h, both]
    schedule: [staggered, together]
    duration: 1s
  - workload: p2p
    direction: [one-way, both]
    duration: 1s
  - workload: allreduce
    scope: [node, pairs, all]
    duration: 3s
  - workload: allreduce
    scope: [domain, rail]
    duration: 2s
  - workload: [allgather, reducescatter, alltoall]
    scope: [node, domain, all]
    duration: 2s
