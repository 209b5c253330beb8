"""All of Barry's use of Temporal, as a queue that delivers task ids to workers with a free slot.

Temporal doesn't watch a running job: the lease in `barry.actors.runs.remote` does. Its SDK needs asyncio, so every call
runs on the asyncio bridge. Its history holds only a task's id and time limit.
"""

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
from temporalio.client import Client
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, TLSConfig
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from barry.protocol.messages import Unavailable
from barry.protocol.workers import OFFER_SECONDS, TemporalAddress
from barry.stores.bridge import in_asyncio_until_cancelled

T = TypeVar("T")

_NAME = "barry-attempt"
_OFFER = timedelta(seconds=OFFER_SECONDS)
_RPC_TIMEOUT = timedelta(seconds=5)


@workflow.defn(name=_NAME)
class _Attempt:
    """Temporal never retries it. Barry's own record counts the attempts, and the next may run on the hub."""

    @workflow.run
    async def run(self, task: str, seconds: float) -> None:
        await workflow.execute_activity(
            _NAME,
            task,
            schedule_to_start_timeout=_OFFER,
            start_to_close_timeout=timedelta(seconds=seconds),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )


@functools.cache
def _quiet_runtime() -> Runtime:
    """Barry says once that Temporal is unreachable. The SDK would say so at each poll."""
    logging.getLogger("temporalio").setLevel(logging.ERROR)
    return Runtime(telemetry=TelemetryConfig(logging=None))


async def _call(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    try:
        return await in_asyncio_until_cancelled(work)
    except (RPCError, RuntimeError, ValueError) as error:
        raise Unavailable(f"Temporal is unreachable: {str(error)[:300]}") from None


class Temporal:
    """Each method raises `Unavailable`."""

    def __init__(self, client: Client, queue: str) -> None:
        self._client, self._queue = client, queue

    @classmethod
    async def connect(cls, settings: TemporalAddress, address: str) -> Self:
        tls = settings.tls and TLSConfig(
            server_root_ca_cert=settings.authority, client_cert=settings.certificate, client_private_key=settings.key
        )
        options: dict[str, Any] = {
            "namespace": settings.namespace,
            "api_key": settings.api_key,
            "connect_timeout": _RPC_TIMEOUT,
        }
        return cls(
            await _call(lambda: Client.connect(address, tls=tls, runtime=_quiet_runtime(), **options)), settings.queue
        )

    async def check(self) -> None:
        request = DescribeNamespaceRequest(namespace=self._client.namespace)
        await _call(lambda: self._client.workflow_service.describe_namespace(request, timeout=_RPC_TIMEOUT))

    async def dispatch(self, task: str, seconds: float) -> None:
        async def start() -> None:
            with suppress(WorkflowAlreadyStartedError):
                await self._client.start_workflow(
                    _NAME,
                    args=(task, seconds),
                    id=task,
                    task_queue=self._queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    execution_timeout=timedelta(seconds=seconds) + 10 * _OFFER,
                    rpc_timeout=_RPC_TIMEOUT,
                )

        await _call(start)

    async def withdraw(self, task: str) -> None:
        await _call(lambda: self._client.get_workflow_handle(task).terminate(rpc_timeout=_RPC_TIMEOUT))

    async def serve_workflows(self) -> None:
        """Runs on the hub. With a cache, Temporal would wait 10 s for the previous hub process after a restart."""
        runner = UnsandboxedWorkflowRunner()
        await self._serve(workflows=[_Attempt], workflow_runner=runner, max_cached_workflows=0)

    async def serve_attempts(self, start: Callable[[str], Future[None]], slots: int) -> None:
        """Runs on a worker, where an activity takes a slot until it ends. `start` is called in the bridge's thread."""

        @activity.defn(name=_NAME)
        async def attempt(task: str) -> None:
            await asyncio.wrap_future(start(task))

        await self._serve(activities=[attempt], max_concurrent_activities=slots)

    async def _serve(self, **options: Any) -> None:
        await _call(lambda: Worker(self._client, task_queue=self._queue, **options).run())
