"""A GPU with memory, a queue and a clock of its own, in virtual time. Its kernels are numpy."""

import ctypes
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np

from fleet.records.inventory import GpuInfo
from fleet.workers.backend import Summary
from fleet.workers.cuda.host_delays import HostDelays
from fleet.workers.cuda.job import Job
from fleet.workers.cuda.load import CudaLoad
from fleet.workers.cuda.memory import Buffer

LAUNCH_S = 1e-6


def view(buffer, dtype=np.uint64):
    return np.ctypeslib.as_array((ctypes.c_uint8 * buffer.size).from_address(buffer.address)).view(dtype)


class FakeDevice:
    sm_count, capability, shares_host_memory, hidden_sharing = 4, "9.0", False, None

    def __init__(self, free_bytes=2**20, network=None):
        self.gpu = GpuInfo(node="node", index=0, model="NVIDIA H200", power_limit_w=700)
        self.now = self.idle_at = 1000.0  # on the host's clock
        self.clock_mhz, self.drift = 1500.0, 0.0
        self.stalls = []  # (when, for how long) the host is not scheduled
        self.neighbour = lambda time: 0.0  # the share of the GPU that another process takes at that time
        self.probes = []  # (start, seconds)
        self.worked = []  # (start, end) of all that drew power
        self.kept = {}
        self.link_gb_s, self.after_write = 1.0, lambda buffer: None
        self.sleeps, self.cleanup, self._arrays = 0, ExitStack(), []
        self._free_bytes, self._network, self._cycles = free_bytes, network, 0.0

    def load(self, job):
        return CudaLoad(self, job, HostDelays(lambda: self.now, self.sleep, cpu_clock=lambda: 0.0))

    def sleep(self, seconds):
        self.sleeps += 1
        self.now += seconds
        if self.stalls and self.now >= self.stalls[0][0]:
            self.now += self.stalls.pop(0)[1]

    def occupy(self, seconds, working=True):
        start = max(self.now, self.idle_at)
        seconds /= 1 - self.neighbour(start)
        self.idle_at = start + seconds
        self._cycles += seconds * self.clock_mhz * 1e6
        if working:
            self.worked.append((start, self.idle_at))

    def power_w(self):
        """The mean of the last tenth of a second: 120 W at rest, and 900 W at work."""
        busy_s = sum(
            max(0, min(end, self.now) - max(start, self.now - 0.1)) for start, end in self.worked[-900:]
        )
        return 120 + 780 * busy_s / 0.1

    def fence(self):
        done_at = self.idle_at
        return lambda: self.now >= done_at

    def wait(self):
        self.now = max(self.now, self.idle_at)

    def release(self):
        self._arrays.clear()

    def spare_bytes(self):
        return self._free_bytes

    def allocate(self, size, ordinal=0):
        self._arrays.append(np.zeros(size, np.uint8))
        return Buffer(self._arrays[-1].ctypes.data, size)

    def pin(self, size):
        return self.allocate(size), self._arrays[-1]

    def pin_kept(self, size, number):
        if (size, number) not in self.kept:
            self.kept[size, number] = np.zeros(size, np.uint8)
        return Buffer(self.kept[size, number].ctypes.data, size)

    def unpin_kept(self):
        self.kept = {}

    def upload(self, array):
        buffer = self.allocate(array.nbytes)
        view(buffer, array.dtype)[:] = array.ravel()
        return buffer

    def download(self, buffer, dtype):
        self.wait()
        return view(buffer, dtype).copy()

    def copy(self, target, source):
        view(target, np.uint8)[:] = view(source, np.uint8)
        self.occupy(3e-6 + source.size / 1e9 / self.link_gb_s)
        self.after_write(target)

    def fill(self, buffer, byte):
        view(buffer, np.uint8)[:] = byte

    def peer(self, uuid):
        return 1

    @contextmanager
    def side_copies(self, ordinal):
        def copy(target, source):
            idle_at = self.idle_at
            self.copy(target, source)
            self.idle_at = idle_at  # the other direction has wires of its own

        yield copy

    def communicator(self, route):
        return FakeCommunicator(self, self._network)

    def kernel(self, source, name):
        kernel = partial(getattr(self, f"_{source.file.removesuffix('.cu')}_{name}"))
        kernel.build = "sm_00 fake"
        return kernel

    def _timing_mark(self, blocks, threads, mark, places):
        self.occupy(LAUNCH_S, working=False)
        ns = round(self.idle_at * (1 + self.drift) * 1e9) + 10**18
        for sm in range(blocks):  # the SMs' counters are not in step
            view(mark).reshape(-1, 2)[sm] = ns, round(self._cycles) + 10**9 * sm

    def in_own_stream(self, kernel):
        return kernel, lambda: None

    def other_processes(self):
        return ("77 python",)

    def _timing_count_jumps(self, blocks, threads, result, ns, jump_ns):
        self.probes.append((self.now, ns / 1e9))
        share = np.mean([self.neighbour(time) for time in self.now + np.linspace(0, ns / 1e9, 200)])
        view(result)[:] = ns, round(ns * share)

    def _timing_rest(self, blocks, threads, ns):
        self.occupy(ns / 1e9, working=False)

    def _words(self, blocks, threads, memory, first, sweep):
        index = np.arange(2 * first, 2 * (first + blocks * threads), dtype=np.uint64)
        pattern = (index + np.uint64(sweep // 2 + 1)) * np.uint64(0x9E3779B97F4A7C15)
        self.occupy(1e-3)
        return view(memory.part(16 * first, 8 * len(index))), ~pattern if sweep % 2 else pattern

    def _memtest_fill(self, blocks, threads, memory, sweep):
        words, pattern = self._words(blocks, threads, memory, 0, sweep)
        words[:] = pattern
        self.after_write(memory)

    def _memtest_check(self, blocks, threads, memory, first, sweep, faults):
        _expect(faults, *self._words(blocks, threads, memory, first, sweep), 16 * first)

    def _memtest_march(self, blocks, threads, memory, first, sweep, faults):
        self._memtest_check(blocks, threads, memory, first, sweep - 1, faults)
        words, pattern = self._words(blocks, threads, memory, first, sweep)
        words[:] = pattern
        self.after_write(memory)

    def _collective_fill(self, blocks, threads, data, count, seed, weight):
        view(data, np.float32)[: 4 * count] = _weighted(np.full(count, seed), weight, np.arange(count))

    def _collective_check(self, blocks, threads, output, count, part, first, weight, faults):
        seeds, within = np.divmod(np.arange(count), part)
        _expect(faults, view(output), _weighted(seeds, weight, first + within).view(np.uint64), 0)


def _weighted(seeds, weight, indices):
    words = (4 * indices[:, None] + np.arange(4)) * 7919 + 104729 * seeds[:, None]
    return (words % 251 * weight).astype(np.float32).ravel()


def _expect(faults, found, expected, offset):
    record = view(faults)
    for word in np.flatnonzero(found != expected):
        if record[0] < len(record) - 2:
            record[2 + int(record[0])] = offset + 8 * word
        record[0] += 1
        record[1] |= found[word] ^ expected[word]


def network_of(ranks, gb_s):
    """Ranks in threads meet here. One that makes a call too many or too few breaks the barrier."""
    return SimpleNamespace(barrier=threading.Barrier(ranks, timeout=10), offers={}, gb_s=gb_s)


class FakeCommunicator:
    def __init__(self, device, network):
        self._device, self._network = device, network

    def new_id(self):
        return b"rendezvous_id"

    def join(self, rendezvous_id, rank, size):
        self._rank = rank

    def queue(self, collective, output, inputs):
        device, network = self._device, self._network
        network.offers[self._rank] = view(inputs, np.float32).copy(), max(device.now, device.idle_at)
        network.barrier.wait()
        arrays, ready = zip(*(offer for _, offer in sorted(network.offers.items())), strict=True)
        network.barrier.wait()
        if collective in ("reducescatter", "alltoall"):
            arrays = [np.split(array, len(arrays))[self._rank] for array in arrays]
        view(output, np.float32)[:] = np.sum(arrays, axis=0) if "reduce" in collective else np.hstack(arrays)
        device.idle_at = max(ready)
        device.occupy(max(inputs.size, output.size) / 1e9 / network.gb_s)
        device.after_write(output)

    def wait(self):
        self._device.wait()

    def raise_errors(self):
        pass

    def describe(self, nodes):
        return "nccl fake", None


class Steady(Job):
    """Does 100 units of work a second at 1,000 MHz."""

    def __init__(self, device, repeat_s=1e-3):
        self._device, self._repeat_s = device, repeat_s
        self.work = 100 * repeat_s

    def enqueue(self, repeats):
        self._device.occupy(repeats * self._repeat_s * 1000 / self._device.clock_mhz)

    def finish(self):
        return Summary(mismatches=0, peak_per_mhz=0.1)
