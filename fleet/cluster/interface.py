"""What the controller needs from a cluster. No call waits for a node."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Protocol, TypeVar

from fleet.records.inventory import GpuInfo, NodeInfo

if TYPE_CHECKING:  # Ray is started before Arrow is imported
    from fleet.records.exchange import Order, Reply

Value = TypeVar("Value")

# Every long wait calls this again and again. It ends the wait by raising, for example after Ctrl-C.
InterruptCheck = Callable[[], None]


class NodeGone(Exception):
    """The node's monitor has died or failed, and will not come back. The message says why."""


class Unreachable(Exception):
    """The call did not get through. It may succeed when it is repeated."""


class Cluster(Protocol):
    """A future fails with `NodeGone` or `Unreachable`. Any other exception is a bug in fleet."""

    names: Sequence[str]  # of the nodes
    failure: str | None  # set once the cluster as a whole cannot go on

    def survey(self, node: str) -> Future[NodeInfo]:
        """Start the node's monitor, and return its inventory."""

    def survey_again(self, node: str, limit_s: float) -> Future[NodeInfo]:
        """Return a surveyed node with its present state. Its driver gets `limit_s` to answer."""

    def start_workers(self, node: str, gpus: Mapping[GpuInfo, Sequence[str]]) -> Future[None]:
        """Start a worker for each GPU, replacing any that it has. `gpus` gives the UUIDs of its peers."""

    def kill_worker(self, node: str, uuid: str) -> None: ...

    def exchange(self, node: str, acknowledged: int, order: "Order | None") -> "Future[Reply]": ...


def completed(value: Value) -> Future[Value]:
    future: Future[Value] = Future()
    future.set_result(value)
    return future
