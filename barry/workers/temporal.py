"""All of Barry's use of Temporal, which runs on the asyncio bridge. Its history holds a task's id and time limit."""

import asyncio
import functools
import logging
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self, TypeVar

from temporalio import activity, workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, TLSConfig
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from barry.protocol.messages import Unavailable
from barry.protocol.workers import HEARTBEAT_SECONDS, TemporalAddress
from barry.stores.bridge import in_asyncio_until_cancelled

T = TypeVar("T")

_NAME = "barry-attempt"
_OFFER = timedelta(seconds=10)
_PATIENCE = timedelta(seconds=5)
_BEAT = timedelta(seconds=1)


@workflow.defn(name=_NAME)
class _Attempt:
    """It is tried once. Barry's own record counts the attempts, and the next may well run on the hub."""

    @workflow.run
    async def run(self, task: str, seconds: float) -> None:
        await workflow.execute_activity(
            _NAME,
            task,
            schedule_to_start_timeout=_OFFER,
            start_to_close_timeout=timedelta(seconds=seconds),
            heartbeat_timeout=timedelta(seconds=HEARTBEAT_SECONDS),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )


@functools.cache
def _quiet_runtime() -> Runtime:
    """Barry says once that Temporal is unreachable. The SDK would say so at each poll."""
    logging.getLogger("temporalio").setLevel(logging.ERROR)
    return Runtime(telemetry=TelemetryConfig(logging=None))


async def _ask(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    try:
        return await in_asyncio_until_cancelled(work)
    except (RPCError, RuntimeError, ValueError) as error:
        raise Unavailable(f"Temporal is unreachable: {str(error)[:300]}") from None


class Temporal:
    """Each method raises `Unavailable`."""

    def __init__(self, client: Client, queue: str) -> None:
        self._client, self._queue = client, queue

    @classmethod
    async def connect(cls, to: TemporalAddress, address: str) -> Self:
        tls = to.tls and TLSConfig(
            server_root_ca_cert=to.authority, client_cert=to.certificate, client_private_key=to.key
        )
        options: dict[str, Any] = {"namespace": to.namespace, "api_key": to.api_key, "connect_timeout": _PATIENCE}
        return cls(await _ask(lambda: Client.connect(address, tls=tls, runtime=_quiet_runtime(), **options)), to.queue)

    async def check(self) -> None:
        request = DescribeNamespaceRequest(namespace=self._client.namespace)
        await _ask(lambda: self._client.workflow_service.describe_namespace(request, timeout=_PATIENCE))

    async def dispatch(self, task: str, seconds: float) -> None:
        """Returns when Temporal is done with the task, for better or worse."""

        async def start_and_wait() -> None:
            with suppress(WorkflowAlreadyStartedError):
                await self._client.start_workflow(
                    _NAME,
                    args=(task, seconds),
                    id=task,
                    task_queue=self._queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    execution_timeout=timedelta(seconds=seconds) + 10 * _OFFER,
                )
            with suppress(WorkflowFailureError):
                await self._client.get_workflow_handle(task).result()

        await _ask(start_and_wait)

    async def withdraw(self, task: str) -> None:
        await _ask(lambda: self._client.get_workflow_handle(task).terminate(rpc_timeout=_PATIENCE))

    async def serve_workflows(self) -> None:
        """On the hub. With a cache, a restarted hub's workflows would wait 10 s for the one before it."""
        runner = UnsandboxedWorkflowRunner()
        await self._serve(workflows=[_Attempt], workflow_runner=runner, max_cached_workflows=0)

    async def serve_attempts(self, start: Callable[[str], Future[None]], slots: int) -> None:
        """On a worker. `start` is called in the bridge's thread."""

        @activity.defn(name=_NAME)
        async def attempt(task: str) -> None:
            done = asyncio.wrap_future(start(task))
            while not (await asyncio.wait([done], timeout=_BEAT.seconds))[0]:
                activity.heartbeat()

        await self._serve(activities=[attempt], max_concurrent_activities=slots, max_heartbeat_throttle_interval=_BEAT)

    async def _serve(self, **options: Any) -> None:
        async def serve() -> None:
            await Worker(self._client, task_queue=self._queue, **options).run()

        await _ask(serve)
