"""The calls that a token may make, for its own user.

Everything here is an allow-list, so a call or a field that is added to the protos stays closed to
tokens until it is listed.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from google.protobuf.message import Message

from thawline.domain import clock, limits
from thawline.domain.errors import InvalidInput, NotFound, PermissionDenied, ThawlineError, quoted
from thawline.domain.event_types import standard_type
from thawline.domain.records import CLICK, DWELL, RATING, WATCH
from thawline.pipeline import Request, item_fields
from thawline.rpc.recommendations import Recommendations, to_request
from thawline.rpc.records import Records
from thawline.rpc.tokens import Tokens
from thawline.service import Service
from thawline.state.filters import values
from thawline.v1 import event_pb2 as event
from thawline.v1 import recommendation_pb2 as pb

_Response = TypeVar("_Response", pb.RecommendResponse, pb.SimilarItemsResponse)

_LIST_FIELDS = {
    *("user_id", "item_id", "count", "placement", "page_token", "fields", "filter"),
    *("exclude_item_ids", "candidate_ids", "recent_item_ids", "interests", "context", "diversity"),
    *("recent_item", "recent_item_type", "top_category"),
}
_BATCH_FIELDS = {"requests", "distinct"}
_EVENT_FIELDS = {"event_id", "user_id", "item_id", "type", "value", "request_id", "context"}
# Scores can be counts of sales or carry a boost by margin, and `degraded` can name any field.
_ANSWER_FIELDS = {"items", "request_id", "next_page_token", "experiment", "variant", "about"}
_ITEM_FIELDS = {"item_id", "source", "fields"}
_SUBJECT_FIELDS = {"item_id", "category"}
_WITH_TITLES = {"reason", "title"}

_LONGEST_DWELL_SECONDS = 3_600.0
_UNKNOWN = "is not in the catalogue"


class TokenCalls:
    """Each method narrows the call of the same name."""

    def __init__(self, service: Service, tokens: Tokens) -> None:
        self._service, self._tokens = service, tokens
        self._lists, self._records = Recommendations(service), Records(service)

    async def recommend(
        self, user_id: str, message: pb.RecommendRequest, deadline: float
    ) -> pb.RecommendResponse:
        await self._narrow(user_id, [message], deadline)
        return self._redact(await self._lists.recommend(message, deadline), message.placement)

    async def batch_recommend(
        self, user_id: str, message: pb.BatchRecommendRequest, deadline: float
    ) -> pb.BatchRecommendResponse:
        _check_fields(message, _BATCH_FIELDS)
        await self._narrow(user_id, message.requests, deadline)
        response = await self._lists.batch_recommend(message, deadline)
        for each, request in zip(response.responses, message.requests, strict=True):
            self._redact(each, request.placement)
        return response

    async def similar_items(
        self, user_id: str, message: pb.SimilarItemsRequest, deadline: float
    ) -> pb.SimilarItemsResponse:
        await self._narrow(user_id, [message], deadline)
        return self._redact(await self._lists.similar_items(message, deadline), message.placement)

    async def record_events(
        self, user_id: str, message: event.RecordEventsRequest, deadline: float
    ) -> event.RecordEventsResponse:
        _check_fields(message, {"events"})
        self._charge(user_id, len(message.events))
        for each in message.events:
            self._narrow_event(user_id, each)
        item_ids = [each.item_id for each in message.events]
        withheld = await self._withheld(user_id, item_ids, deadline)
        for each in message.events:
            if each.item_id in withheld:
                each.item_id = ""  # which has it rejected, in its place
        response = await self._records.record_events(message, deadline)
        for rejection in response.rejected:
            if item_ids[rejection.index] in withheld:
                rejection.reason = f"item_id {_UNKNOWN}"
        return response

    async def _narrow(self, user_id: str, messages: Sequence[Any], deadline: float) -> None:
        enough = messages[: limits.TOKEN_CALL_COST + 1]  # to tell, since each costs 1 or more
        for message in enough:
            _check_fields(message, _LIST_FIELDS)
        requests = [to_request(message, self._service.config) for message in enough]
        self._charge(user_id, sum(request.cost for request in requests))
        for message, request in zip(messages, requests, strict=True):
            _set_user(message, user_id)
            self._check_public(request)
            message.placement = request.placement
            anchor = request.similar_to
            if anchor and await self._withheld(user_id, [anchor], deadline):
                raise NotFound(f"item_id {quoted(anchor)} {_UNKNOWN}")
            if recent := request.recent_item_ids:
                withheld = await self._withheld(user_id, recent, deadline)
                message.recent_item_ids[:] = [each for each in recent if each not in withheld]

    def _check_public(self, request: Request) -> None:
        if (placement := request.placement) not in self._service.config.tokens.placements:
            raise PermissionDenied(f"{quoted(placement)} is not in tokens.placements")
        names = {_canonical(name, item_fields.BUILT_IN) for name in request.fields}
        if request.filter:  # a few of them would find any value by bisection
            expression = self._service.engine.catalogue.filters.parse(request.filter)
            if expression.variables:
                raise PermissionDenied("a token's filter may not use variables; a placement's may")
            names |= {_canonical(name, values.BUILT_IN) for name in expression.fields}
        if request.top_category:
            names.add("categories")
        for name in sorted(names):
            if not self._is_public(name, placement):
                raise PermissionDenied(
                    f"{quoted(name)} is not in placements.{placement}.public_fields"
                )

    def _narrow_event(self, user_id: str, message: event.Event) -> None:
        _check_fields(message, _EVENT_FIELDS)
        _set_user(message, user_id)
        config, kind = self._service.config, message.type.lower() or CLICK
        if not config.tokens.allows(kind):
            raise PermissionDenied(f"{quoted(kind)} is not in tokens.event_types")
        if message.HasField("value"):
            most = {
                RATING: config.events.rating_scale,
                WATCH: config.events.watch_scale,
                DWELL: _LONGEST_DWELL_SECONDS,
            }.get(standard_type(kind))
            if most is None:  # an amount, which experiments add up
                raise PermissionDenied("a token may send a value only with rating, watch or dwell")
            message.value = min(max(message.value, 0.0), most)
        if message.event_id:
            # Ids are global, so a user could otherwise test for another's, or take it first.
            owned = f"{user_id}\0{message.event_id}".encode()
            message.event_id = hashlib.blake2b(owned, digest_size=16).hexdigest()

    def _charge(self, user_id: str, cost: float) -> None:
        if cost > limits.TOKEN_CALL_COST:
            raise InvalidInput(
                f"with a token, a call may cost as much as {limits.TOKEN_CALL_COST} lists or events"
            )
        self._tokens.charge(user_id, max(cost - 1, 0))  # 1 was paid at admission

    async def _withheld(self, user_id: str, item_ids: Iterable[str], deadline: float) -> set[str]:
        """An event would create an unknown item, and a reason would name an unpublished one."""
        with suppress(ThawlineError):  # waits for the latest write, if the database is there
            await self._service.recommender.user(user_id, deadline)
        catalogue, now = self._service.engine.catalogue, clock.now()

        def is_withheld(item_id: str) -> bool:
            if (number := catalogue.number(item_id)) is None:
                return True
            item = catalogue[number]
            return item.hidden or item.deleted or (item.publish_time or 0) > now

        return set(filter(is_withheld, item_ids))

    def _is_public(self, name: str, placement: str) -> bool:
        found = self._service.config.placements.get(placement)
        listed = ("item_id", *(found.public_fields if found else ()))
        public = {_canonical(each, item_fields.BUILT_IN) for each in listed}
        return name in public or (name.startswith(values.ATTRIBUTE) and "attributes" in public)

    def _redact(self, response: _Response, placement: str) -> _Response:
        _keep(response, _ANSWER_FIELDS)
        titles = _WITH_TITLES if self._is_public("title", placement) else set()
        for item in response.items:
            _keep(item, _ITEM_FIELDS | titles)
        if isinstance(response, pb.RecommendResponse):
            _keep(response.about, _SUBJECT_FIELDS | titles)
        return response


def _check_fields(message: Message, allowed: Collection[str]) -> None:
    for field, _ in message.ListFields():
        if field.name not in allowed:
            raise PermissionDenied(f"a token may not send {field.name}")


def _keep(message: Message, allowed: Collection[str]) -> None:
    for field, _ in message.ListFields():
        if field.name not in allowed:
            message.ClearField(field.name)


def _set_user(message: Any, user_id: str) -> None:
    if message.user_id not in ("", user_id):
        raise PermissionDenied("the token is for another user")
    message.user_id = user_id


def _canonical(name: str, built_in: Collection[str]) -> str:
    """One name for each field, since filters and `fields` differ in what is built in."""
    if name in built_in:
        return "categories" if name == "category" else name
    return values.ATTRIBUTE + name.removeprefix(values.ATTRIBUTE)
