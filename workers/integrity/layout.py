"""The sizes, classes and votes of kernels/instructions.cuh and instructions_round.cuh."""

import numpy as np

THREADS, PASSES = 1024, 128
OPERANDS_OF_A_TYPE = 4 * THREADS * PASSES
OPERAND_BYTES = (5 * 4 + 8) * OPERANDS_OF_A_TYPE
TILE_BYTES, ROW_BYTES = 16 * THREADS, 128
SCRATCH_BYTES = 2 * TILE_BYTES  # of a block

VOTE = np.dtype([("sm", np.uint32), ("folded", np.uint32), ("parity", np.uint64)])  # `sm` counts from 1
MOVED = 2**32 - 1

# The kernel's classes, in its order, and the words for them in a finding.
CLASSES = {
    "FP32": "FP32 arithmetic",
    "FP64": "FP64 arithmetic",
    "FP16": "FP16 arithmetic",
    "BF16": "BF16 arithmetic",
    "INTEGER": "integer arithmetic",
    "LOGIC": "logic and shifts",
    "CONVERSIONS": "conversions and packing",
    "SPECIAL_FUNCTIONS": "special functions",
    "COMPARISONS": "comparisons and selects",
    "SHUFFLES": "shuffles and votes",
    "BRANCHES": "branches and calls",
    "UNIFORM": "uniform arithmetic",
    "ATOMICS": "atomics",
    "SHARED": "shared memory",
    "LOCAL": "local memory",
    "CONSTANT": "constant memory",
    "GLOBAL": "global loads and stores",
    "MATRIX_MOVES": "matrix loads and stores",
    "TENSOR": "tensor cores (mma)",
    "WARPGROUP_TENSOR": "tensor cores (wgmma)",
    "BULK_COPIES": "bulk copies",
    "CLUSTERS": "cluster barriers and transfers",
}
CLASS_NAMES = tuple(CLASSES.values())
