"""A typed client for Thawline, blocking (`Client`) or for asyncio (`AsyncClient`).

    with Client("localhost:50051") as client:
        client.record_events([Event(user_id="u1", item_id="i7")])
        for item in client.recommend("u1").items:
            print(item.item_id, item.reason)

Calls return the messages of protos/thawline/v1, which document every field, and fail with
`grpc.RpcError`. A call that finds the server unavailable or overloaded is tried up to five times,
over about three seconds. That is always safe, because events get their ids before the first try.
"""

import json
import re
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypedDict, TypeVar, Unpack

import grpc
from google.protobuf.message import Message

from thawline.v1 import admin_pb2, catalog_pb2, event_pb2, recommendation_pb2, user_pb2
from thawline.v1.catalog_pb2 import Item
from thawline.v1.event_pb2 import Event
from thawline.v1.recommendation_pb2 import RecommendRequest, RecommendResponse, Rule
from thawline.v1.user_pb2 import User

__all__ = ["AsyncClient", "Client", "Event", "Item", "RecommendRequest", "Rule", "User"]

_Response = TypeVar("_Response", bound=Message)
_Arguments = ParamSpec("_Arguments")

_RETRIES = {
    "maxAttempts": 5,
    "initialBackoff": "0.2s",
    "maxBackoff": "2s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "CANCELLED"],
}
_CHANNEL_OPTIONS = [
    (
        "grpc.service_config",
        json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": _RETRIES}]}),
    ),
    ("grpc.per_rpc_retry_buffer_size", 5 << 20),  # or a large batch would not be retried
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),  # a connection each, so clients spread over workers
    ("grpc.max_receive_message_length", 64 << 20),
    # Without pings, a connection that a firewall or a lost host has silently dropped stays in use.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]
_LOOPBACK = re.compile(
    r"(dns:/*|ipv[46]:)?(([\w.-]+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])(:\d+)?",
    re.IGNORECASE,
)


class ListOptions(TypedDict, total=False):
    count: int
    placement: str
    filter: str
    exclude_item_ids: Iterable[str]
    candidate_ids: Iterable[str]
    context: Mapping[str, str]
    page_token: str
    explain: bool
    why_not: Iterable[str]
    fields: Iterable[str]
    dry_run: bool
    rules: Iterable[Rule]


class RecommendOptions(ListOptions, total=False):
    recent_item_ids: Iterable[str]
    interests: Iterable[str]
    diversity: float
    variant: str
    item_id: str
    recent_item: int
    recent_item_type: str
    top_category: int


class EventOptions(TypedDict, total=False):
    count: int
    types: Iterable[str]
    page_token: str
    fields: Iterable[str]


@dataclass(frozen=True)
class _Call(Generic[_Response]):
    method: str
    request: Message
    response: type[_Response]


def _check_lists(fields: Mapping[str, object]) -> None:
    """Protobuf would take one string's characters for a list."""
    for name, value in fields.items():
        if isinstance(value, str) and name.endswith(
            ("_ids", "interests", "why_not", "fields", "types")
        ):
            raise TypeError(f"{name} is a list of strings, not one string")


def _recommend(user_id: str = "", **options: Unpack[RecommendOptions]) -> _Call[RecommendResponse]:
    """Recommend items for a user, or for an anonymous session with `recent_item_ids`."""
    _check_lists(options)
    request = RecommendRequest(user_id=user_id, **options)
    return _Call("RecommendationService/Recommend", request, RecommendResponse)


def _batch_recommend(
    requests: Iterable[RecommendRequest], *, distinct: bool = False
) -> _Call[recommendation_pb2.BatchRecommendResponse]:
    """Answer many requests in one call, in order. With `distinct`, no item is in two lists."""
    request = recommendation_pb2.BatchRecommendRequest(requests=requests, distinct=distinct)
    response = recommendation_pb2.BatchRecommendResponse
    return _Call("RecommendationService/BatchRecommend", request, response)


def _similar_items(
    item_id: str, user_id: str = "", **options: Unpack[ListOptions]
) -> _Call[recommendation_pb2.SimilarItemsResponse]:
    """Recommend items that go with one item, leaving out what `user_id` has seen."""
    _check_lists(options)
    request = recommendation_pb2.SimilarItemsRequest(item_id=item_id, user_id=user_id, **options)
    response = recommendation_pb2.SimilarItemsResponse
    return _Call("RecommendationService/SimilarItems", request, response)


def _record_events(events: Iterable[Event]) -> _Call[event_pb2.RecordEventsResponse]:
    """Store events durably. Check the response's `rejected`: bad events do not fail the call.

    Give events ids of your own if you may send them again after this call has failed.
    """
    request = event_pb2.RecordEventsRequest(events=events)
    for event in request.events:
        event.event_id = event.event_id or uuid.uuid4().hex
    return _Call("EventService/RecordEvents", request, event_pb2.RecordEventsResponse)


def _list_events(
    user_id: str, **options: Unpack[EventOptions]
) -> _Call[event_pb2.ListEventsResponse]:
    """Read a user's events, newest first."""
    _check_lists(options)
    request = event_pb2.ListEventsRequest(user_id=user_id, **options)
    return _Call("EventService/ListEvents", request, event_pb2.ListEventsResponse)


def _delete_event(user_id: str, event_id: str) -> _Call[event_pb2.DeleteEventResponse]:
    """Delete one of a user's events for good."""
    request = event_pb2.DeleteEventRequest(user_id=user_id, event_id=event_id)
    return _Call("EventService/DeleteEvent", request, event_pb2.DeleteEventResponse)


def _upsert_items(items: Iterable[Item]) -> _Call[catalog_pb2.UpsertItemsResponse]:
    """Add items, or change the fields that are set."""
    request = catalog_pb2.UpsertItemsRequest(items=items)
    return _Call("CatalogService/UpsertItems", request, catalog_pb2.UpsertItemsResponse)


def _get_item(item_id: str) -> _Call[Item]:
    """Read an item. An unknown or deleted one is NOT_FOUND."""
    return _Call("CatalogService/GetItem", catalog_pb2.GetItemRequest(item_id=item_id), Item)


def _delete_items(item_ids: Iterable[str]) -> _Call[catalog_pb2.DeleteItemsResponse]:
    """Stop recommending items, until they are upserted again."""
    _check_lists({"item_ids": item_ids})
    request = catalog_pb2.DeleteItemsRequest(item_ids=item_ids)
    return _Call("CatalogService/DeleteItems", request, catalog_pb2.DeleteItemsResponse)


def _upsert_users(users: Iterable[User]) -> _Call[user_pb2.UpsertUsersResponse]:
    """Add profiles and stated interests, or change the fields that are set."""
    request = user_pb2.UpsertUsersRequest(users=users)
    return _Call("UserService/UpsertUsers", request, user_pb2.UpsertUsersResponse)


def _get_user(user_id: str) -> _Call[User]:
    """Read a user's profile, interaction count and interests."""
    return _Call("UserService/GetUser", user_pb2.GetUserRequest(user_id=user_id), User)


def _merge_users(anonymous_id: str, user_id: str) -> _Call[user_pb2.MergeUsersResponse]:
    """Join an anonymous user to the known user who has signed in."""
    request = user_pb2.MergeUsersRequest(anonymous_id=anonymous_id, user_id=user_id)
    return _Call("UserService/MergeUsers", request, user_pb2.MergeUsersResponse)


def _delete_user(user_id: str) -> _Call[user_pb2.DeleteUserResponse]:
    """Erase everything stored about a user."""
    request = user_pb2.DeleteUserRequest(user_id=user_id)
    return _Call("UserService/DeleteUser", request, user_pb2.DeleteUserResponse)


def _status() -> _Call[admin_pb2.GetStatusResponse]:
    """Read the model version, lag and problems of the worker that answers."""
    request = admin_pb2.GetStatusRequest()
    return _Call("AdminService/GetStatus", request, admin_pb2.GetStatusResponse)


def _train() -> _Call[admin_pb2.TrainResponse]:
    """Start a training in the background."""
    return _Call("AdminService/Train", admin_pb2.TrainRequest(), admin_pb2.TrainResponse)


def _experiment_results(experiment: str) -> _Call[admin_pb2.GetExperimentResultsResponse]:
    """Read an experiment's verdict and report."""
    request = admin_pb2.GetExperimentResultsRequest(experiment=experiment)
    response = admin_pb2.GetExperimentResultsResponse
    return _Call("AdminService/GetExperimentResults", request, response)


class _Connection:
    _grpc: Any

    def __init__(
        self,
        address: str = "localhost:50051",
        *,
        api_key: str = "",
        credentials: grpc.ChannelCredentials | None = None,
        timeout: float = 10.0,
    ) -> None:
        """Connect on first use.

        `credentials` turns on TLS; see `grpc.ssl_channel_credentials`. `timeout` is the seconds
        that each call may take, retries included.
        """
        self.timeout = timeout
        self._metadata = (("authorization", f"Bearer {api_key}"),) if api_key else None
        self._methods: dict[str, Any] = {}
        # To `http_proxy`, a loopback address would mean its own machine.
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", not _LOOPBACK.fullmatch(address))]
        self.channel = (
            self._grpc.secure_channel(address, credentials, options)
            if credentials
            else self._grpc.insecure_channel(address, options)
        )

    def _send(self, call: _Call[Any]) -> Any:
        if call.method not in self._methods:
            self._methods[call.method] = self.channel.unary_unary(
                f"/thawline.v1.{call.method}", response_deserializer=call.response.FromString
            )
        body = call.request.SerializeToString()
        return self._methods[call.method](body, timeout=self.timeout, metadata=self._metadata)


def _blocking(
    build: Callable[_Arguments, _Call[_Response]],
) -> Callable[Concatenate["Client", _Arguments], _Response]:
    @wraps(build)
    def method(self: "Client", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
        return self._send(build(*args, **kwargs))

    return method


def _awaited(
    build: Callable[_Arguments, _Call[_Response]],
) -> Callable[Concatenate["AsyncClient", _Arguments], Awaitable[_Response]]:
    @wraps(build)
    async def method(
        self: "AsyncClient", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Any:
        return await self._send(build(*args, **kwargs))

    return method


class Client(_Connection):
    """A blocking client. Make one, and share it between threads."""

    _grpc = grpc

    recommend = _blocking(_recommend)
    batch_recommend = _blocking(_batch_recommend)
    similar_items = _blocking(_similar_items)
    record_events = _blocking(_record_events)
    list_events = _blocking(_list_events)
    delete_event = _blocking(_delete_event)
    upsert_items = _blocking(_upsert_items)
    get_item = _blocking(_get_item)
    delete_items = _blocking(_delete_items)
    upsert_users = _blocking(_upsert_users)
    get_user = _blocking(_get_user)
    merge_users = _blocking(_merge_users)
    delete_user = _blocking(_delete_user)
    status = _blocking(_status)
    train = _blocking(_train)
    experiment_results = _blocking(_experiment_results)

    def close(self) -> None:
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connection):
    """The same calls for asyncio. Make it inside the event loop that will use it."""

    _grpc = grpc.aio

    recommend = _awaited(_recommend)
    batch_recommend = _awaited(_batch_recommend)
    similar_items = _awaited(_similar_items)
    record_events = _awaited(_record_events)
    list_events = _awaited(_list_events)
    delete_event = _awaited(_delete_event)
    upsert_items = _awaited(_upsert_items)
    get_item = _awaited(_get_item)
    delete_items = _awaited(_delete_items)
    upsert_users = _awaited(_upsert_users)
    get_user = _awaited(_get_user)
    merge_users = _awaited(_merge_users)
    delete_user = _awaited(_delete_user)
    status = _awaited(_status)
    train = _awaited(_train)
    experiment_results = _awaited(_experiment_results)

    async def close(self) -> None:
        await self.channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
