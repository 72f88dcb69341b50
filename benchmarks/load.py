"""A load generator for a server on this machine. It varies its requests and checks each answer."""

import asyncio
import gc
import itertools
import random
import re
import statistics
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import grpc
import psutil
import uvloop
from google.protobuf import json_format
from google.protobuf.message import Message

from thawline.v1.event_pb2 import Event, RecordEventsRequest, RecordEventsResponse
from thawline.v1.recommendation_pb2 import (
    BatchRecommendRequest,
    BatchRecommendResponse,
    RecommendRequest,
    RecommendResponse,
)

COUNT = 10
IN_FLIGHT = 64
RECOMMEND = "/thawline.v1.RecommendationService/Recommend"
BATCH = "/thawline.v1.RecommendationService/BatchRecommend"
RECORD = "/thawline.v1.EventService/RecordEvents"

Response = TypeVar("Response", bound=Message)


@dataclass(frozen=True)
class Workload:
    users: Sequence[str]
    items: Sequence[str]
    placement: str = "default"
    mixed: bool = False
    """One event for every five recommendations."""
    batch: int = 0
    """Lists in each BatchRecommend; 0 uses Recommend."""
    events: int = 0
    """Send only RecordEvents, with this many events each."""
    filters: Sequence[str] = ("",)
    rate: float = 0
    """Calls a second, sent whether or not answers keep up; 0 keeps the server saturated."""
    threads: int = 0
    """Call from this many blocking threads, as a Python web server would. Reads only."""
    http: bool = False
    """Send JSON to the HTTP port, on a connection for each call in flight."""


@dataclass
class Result:
    good: int = 0
    """Full, undegraded lists, or accepted events where there are no lists."""
    bad: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    latencies: list[float] = field(default_factory=list)

    @property
    def per_second(self) -> float:
        return self.good / self.seconds

    @property
    def per_cpu_second(self) -> float:
        return self.good / self.cpu_seconds

    def percentile_ms(self, percent: int) -> float:
        return 1000 * statistics.quantiles(self.latencies, n=100)[percent - 1]


def measure(address: str, pid: int, workload: Workload, seconds: float) -> Result:
    """Runs for `seconds` after a third as long to warm up. `pid` is the serving process."""

    async def run() -> Result:
        async with grpc.aio.insecure_channel(address) as channel:
            caller = _Caller(channel, workload)
            if workload.threads:
                caller = _BlockingCaller(grpc.insecure_channel(address), workload)
            elif workload.http:
                caller = _HttpCaller(channel, workload, address)
            await caller.run(seconds / 3)
            started, cpu = time.perf_counter(), _cpu_seconds(pid)
            result = await caller.run(seconds)
            result.seconds = time.perf_counter() - started
            result.cpu_seconds = _cpu_seconds(pid) - cpu
            return result

    gc.collect()
    gc.freeze()  # or our own collections would pass for the server's latency
    return uvloop.run(run())


def _cpu_seconds(pid: int) -> float:
    """A worker's supervisor counts too, since it rolls up the lists."""
    server = psutil.Process(pid)
    processes = {server, server.parent()} - {psutil.Process()}
    return sum(sum(process.cpu_times()[:2]) for process in processes)


class _Caller:
    def __init__(self, channel: grpc.aio.Channel, workload: Workload) -> None:
        self._workload = workload
        self._stubs = {path: channel.unary_unary(path) for path in (RECOMMEND, BATCH, RECORD)}
        self._calls = itertools.count()
        self._filters = itertools.cycle(workload.filters)
        self._result = Result()

    async def run(self, seconds: float) -> Result:
        self._result, start = Result(), time.perf_counter()

        async def saturate() -> None:
            while (now := time.perf_counter()) < start + seconds:
                await self._call(now)

        async with asyncio.TaskGroup() as group:
            if rate := self._workload.rate:
                # Latency counts from when a call was due, so a stall cannot hide its victims.
                for due in (start + number / rate for number in range(int(seconds * rate))):
                    while time.perf_counter() < due:
                        await asyncio.sleep(0 if due - time.perf_counter() < 0.002 else 0.001)
                    group.create_task(self._call(due))
            else:
                for _ in range(4 if self._workload.batch or self._workload.events else IN_FLIGHT):
                    group.create_task(saturate())
        return self._result

    async def _call(self, due: float) -> None:
        workload, result = self._workload, self._result
        try:
            if workload.events:
                accepted = await self._send_events(workload.events)
                result.good += accepted
                return
            if workload.mixed and next(self._calls) % 6 == 0:
                await self._send_events(1)
                return
            answers = await self._ask()
        except grpc.RpcError:
            result.bad += 1
            return
        self._tally(answers, due)

    def _tally(self, answers: Sequence[RecommendResponse], due: float) -> None:
        result = self._result
        good = sum(len(each.items) == COUNT and not each.degraded for each in answers)
        result.good += good
        result.bad += len(answers) - good
        result.latencies.append(time.perf_counter() - due)

    async def _ask(self) -> Sequence[RecommendResponse]:
        if size := self._workload.batch:
            batch = BatchRecommendRequest(requests=[self._request() for _ in range(size)])
            return (await self._send(BATCH, batch, BatchRecommendResponse)).responses
        return [await self._send(RECOMMEND, self._request(), RecommendResponse)]

    async def _send(self, path: str, request: Message, kind: type[Response]) -> Response:
        return kind.FromString(await self._stubs[path](request.SerializeToString()))

    def _request(self) -> RecommendRequest:
        return RecommendRequest(
            user_id=random.choice(self._workload.users),
            count=COUNT,
            placement=self._workload.placement,
            filter=next(self._filters),
        )

    async def _send_events(self, count: int) -> int:
        users, items = self._workload.users, self._workload.items
        events = [
            Event(event_id=uuid.uuid4().hex, user_id=user_id, item_id=random.choice(items))
            for user_id in random.choices(users, k=count)
        ]
        request = RecordEventsRequest(events=events)
        return (await self._send(RECORD, request, RecordEventsResponse)).accepted


class _HttpCaller(_Caller):
    """On bare streams, since a general client would be slower than the server."""

    def __init__(self, channel: grpc.aio.Channel, workload: Workload, address: str) -> None:
        super().__init__(channel, workload)  # whose channel never connects
        self._address = address
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def _send(self, path: str, request: Message, kind: type[Response]) -> Response:
        if not self._idle:
            connection = await asyncio.open_connection(*self._address.rsplit(":", 1))
        else:
            connection = self._idle.pop()
        reader, writer = connection
        body = json_format.MessageToJson(request, indent=None)
        writer.write(
            f"POST {path} HTTP/1.1\r\nHost: {self._address}\r\nContent-Length: {len(body)}\r\n"
            f"Content-Type: application/json\r\n\r\n{body}".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        self._idle.append(connection)
        if not head.startswith(b"HTTP/1.1 200"):
            raise grpc.RpcError(answer)
        return json_format.Parse(answer, kind())


class _BlockingCaller(_Caller):
    async def run(self, seconds: float) -> Result:
        self._result, end = Result(), time.perf_counter() + seconds

        def call(_: int) -> None:
            while (now := time.perf_counter()) < end:
                body = self._stubs[RECOMMEND](self._request().SerializeToString())
                self._tally([RecommendResponse.FromString(body)], now)

        with ThreadPoolExecutor(self._workload.threads) as threads:
            list(threads.map(call, range(self._workload.threads)))
        return self._result
