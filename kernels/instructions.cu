// Exercises every unit that training uses, on every SM, with the same operands. The host compares the SMs.
#include "instructions.cuh"

using Check = Signature;

#include "instructions_round.cuh"
