"""The AsyncScheduler. Each call is the Scheduler's own, made on a worker thread, since boto3 blocks."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial, wraps
from inspect import iscoroutinefunction
from itertools import islice
from threading import Lock
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from boto3 import Session

from duetime.client.calendars import Calendars
from duetime.client.endpoints import Endpoints
from duetime.client.scheduler import Scheduler
from duetime.config.settings import Settings
from duetime.errors import InvalidInput
from duetime.platform.host import Host

P = ParamSpec("P")
T = TypeVar("T")
Client = TypeVar("Client")

ITEMS_PER_FETCH = 100
# The loop's own pool is small and also resolves host names, so a long change to a group would hold up other work.
_THREADS = ThreadPoolExecutor(64, "duetime-async")


async def _in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, copy_context().run, work)


class Listing(AsyncIterable[T]):
    """With `async for`, items are fetched as they are consumed. With `await`, they all come in a list.

    Each use lists afresh.
    """

    def __init__(self, start: Callable[[], Iterator[T]]) -> None:
        self._start = start

    async def __aiter__(self) -> AsyncIterator[T]:
        items = await _in_thread(self._start)
        while fetched := await _in_thread(lambda: [*islice(items, ITEMS_PER_FETCH)]):
            for item in fetched:
                yield item

    def __await__(self) -> Generator[Any, None, list[T]]:
        async def everything() -> list[T]:
            return [item async for item in self]

        return everything().__await__()


class _Wrapper(Generic[Client]):
    def __init__(self, client: Callable[[], Client]) -> None:
        self._client = client


def _awaitable(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate[_Wrapper[Client], P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: _Wrapper[Client], /, *args: P.args, **kwargs: P.kwargs) -> T:
        if any(isinstance(given, AsyncIterable) or iscoroutinefunction(given) for given in (*args, *kwargs.values())):
            raise InvalidInput(
                "Arguments are used on a worker thread. Pass a plain iterable or function, not an async one."
            )
        return await _in_thread(lambda: method(self._client(), *args, **kwargs))

    return call


def _listing(
    method: Callable[Concatenate[Client, P], Iterator[T]],
) -> Callable[Concatenate[_Wrapper[Client], P], Listing[T]]:
    @wraps(method)
    def call(self: _Wrapper[Client], /, *args: P.args, **kwargs: P.kwargs) -> Listing[T]:
        return Listing(lambda: method(self._client(), *args, **kwargs))

    return call


class AsyncEndpoints(_Wrapper[Endpoints]):
    put = _awaitable(Endpoints.put)
    get = _awaitable(Endpoints.get)
    secret = _awaitable(Endpoints.secret)
    rotate = _awaitable(Endpoints.rotate)
    disable = _awaitable(Endpoints.disable)
    enable = _awaitable(Endpoints.enable)
    delete = _awaitable(Endpoints.delete)
    page = _awaitable(Endpoints.page)
    list = _listing(Endpoints.list)


class AsyncCalendars(_Wrapper[Calendars]):
    put = _awaitable(Calendars.put)
    close = _awaitable(Calendars.close)
    open = _awaitable(Calendars.open)
    get = _awaitable(Calendars.get)
    delete = _awaitable(Calendars.delete)
    page = _awaitable(Calendars.page)
    list = _listing(Calendars.list)


class AsyncScheduler(_Wrapper[Scheduler]):
    """`Scheduler`'s methods, awaitable. Cancelling a call stops the wait, but not the call."""

    def __init__(
        self,
        stack: str | None = None,
        *,
        session: Session | None = None,
        settings: Settings | None = None,
        host: Host | None = None,
    ) -> None:
        super().__init__(self._scheduler)
        self._make, self._making = partial(Scheduler, stack, session=session, settings=settings, host=host), Lock()
        self._made: Scheduler | None = None
        self.endpoints = AsyncEndpoints(lambda: self._scheduler().endpoints)
        self.calendars = AsyncCalendars(lambda: self._scheduler().calendars)

    def _scheduler(self) -> Scheduler:
        """Even making it reads files, so that too waits for a worker thread."""
        with self._making:
            self._made = self._made or self._make()
            return self._made

    schedule = _awaitable(Scheduler.schedule)
    schedule_batch = _awaitable(Scheduler.schedule_batch)
    schedule_many = _awaitable(Scheduler.schedule_many)
    prepare = _awaitable(Scheduler.prepare)
    prepare_cancel = _awaitable(Scheduler.prepare_cancel)
    preview = _awaitable(Scheduler.preview)
    get = _awaitable(Scheduler.get)
    history = _awaitable(Scheduler.history)
    page = _awaitable(Scheduler.page)
    cancel = _awaitable(Scheduler.cancel)
    erase = _awaitable(Scheduler.erase)
    update = _awaitable(Scheduler.update)
    preview_update = _awaitable(Scheduler.preview_update)
    reschedule = _awaitable(Scheduler.reschedule)
    pause = _awaitable(Scheduler.pause)
    resume = _awaitable(Scheduler.resume)
    run_now = _awaitable(Scheduler.run_now)
    retry = _awaitable(Scheduler.retry)
    backfill = _awaitable(Scheduler.backfill)
    upcoming = _awaitable(Scheduler.upcoming)
    erase_group = _awaitable(Scheduler.erase_group)
    cancel_group = _awaitable(Scheduler.cancel_group)
    pause_group = _awaitable(Scheduler.pause_group)
    resume_group = _awaitable(Scheduler.resume_group)
    retry_failed = _awaitable(Scheduler.retry_failed)
    change_matching = _awaitable(Scheduler.change_matching)
    hold = _awaitable(Scheduler.hold)
    release = _awaitable(Scheduler.release)
    brakes = _awaitable(Scheduler.brakes)
    status = _awaitable(Scheduler.status)
    list = _listing(Scheduler.list)
