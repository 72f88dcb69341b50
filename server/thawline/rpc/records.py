"""EventService, CatalogService and UserService."""

import secrets
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from thawline.domain import clock, limits, validation
from thawline.domain.errors import InvalidInput
from thawline.domain.event_types import happens_together
from thawline.domain.records import CLICK, EMPTY, Event, ItemPatch, UserPatch
from thawline.domain.time_slice import TimeSlice
from thawline.pipeline import item_fields
from thawline.rpc.values import fill, mapping, time_of, timestamp
from thawline.service import Service, metrics
from thawline.v1 import catalog_pb2 as catalog
from thawline.v1 import event_pb2 as event
from thawline.v1 import user_pb2 as user

_Message = TypeVar("_Message")
_Record = TypeVar("_Record")
_LISTED_EVENTS = 50


class Records:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._writer = service.writer

    async def record_events(
        self, message: event.RecordEventsRequest, deadline: float
    ) -> event.RecordEventsResponse:
        validation.check_size("events", message.events, limits.BATCH_SIZE)
        now, events, indices, rejected = clock.now(), [], [], []
        time_slice = TimeSlice()
        for index, each in enumerate(message.events):
            if time_slice.is_over:
                await time_slice.pause()
            try:
                events.append(_event(each, now))
                indices.append(index)
                # Events with one time have no order, so a run of clicks needs times of its own.
                now += not happens_together(events[-1].type)
            except InvalidInput as error:
                rejected.append((index, str(error)))
                metrics.EVENTS.labels("rejected").inc()
        outcome = await self._writer.record_events(events, deadline)
        if outcome.rejected:
            rejected = sorted(rejected + [(indices[at], why) for at, why in outcome.rejected])
        return event.RecordEventsResponse(
            accepted=outcome.accepted,
            duplicates=outcome.duplicates,
            rejected=[event.Rejection(index=at, reason=reason) for at, reason in rejected],
        )

    async def list_events(
        self, message: event.ListEventsRequest, deadline: float
    ) -> event.ListEventsResponse:
        count, types, names = message.count or _LISTED_EVENTS, [*message.types], [*message.fields]
        validation.check_id("user_id", message.user_id)
        validation.check_count(count)
        validation.check_texts("types", types, limits.ID_LENGTH)
        validation.check_texts("fields", names, limits.ID_LENGTH)
        found, token = await self._service.user_events(
            message.user_id, types, count, message.page_token
        )
        response = event.ListEventsResponse(events=map(_sent, found), next_page_token=token)
        if names:
            item_ids = list(dict.fromkeys(each.item_id for each in found))
            items = await self._service.recommender.items(item_ids, deadline)
            structs = (response.fields[item.item_id] for item in items)
            await fill(zip(structs, item_fields.read(items, names), strict=True))
        return response

    async def delete_event(
        self, message: event.DeleteEventRequest, deadline: float
    ) -> event.DeleteEventResponse:
        await self._writer.delete_event(message.user_id, message.event_id, deadline)
        return event.DeleteEventResponse()

    async def upsert_items(
        self, message: catalog.UpsertItemsRequest, deadline: float
    ) -> catalog.UpsertItemsResponse:
        await self._writer.upsert_items(await _convert("items", message.items, _item), deadline)
        return catalog.UpsertItemsResponse()

    async def get_item(self, message: catalog.GetItemRequest, deadline: float) -> catalog.Item:
        item = await self._service.recommender.item(message.item_id, deadline)
        return catalog.Item(
            item_id=item.item_id,
            title=item.title,
            text=item.text,
            categories=item.categories,
            attributes=dict(item.attributes),
            hidden=item.hidden,
            publish_time=timestamp(item.publish_time),
            expire_time=timestamp(item.expire_time),
            embedding=np.frombuffer(item.embedding, "<f4").tolist(),
            image_uri=item.image_uri,
        )

    async def delete_items(
        self, message: catalog.DeleteItemsRequest, deadline: float
    ) -> catalog.DeleteItemsResponse:
        await self._writer.delete_items(list(message.item_ids), deadline)
        return catalog.DeleteItemsResponse()

    async def upsert_users(
        self, message: user.UpsertUsersRequest, deadline: float
    ) -> user.UpsertUsersResponse:
        await self._writer.upsert_users(await _convert("users", message.users, _user), deadline)
        return user.UpsertUsersResponse()

    async def get_user(self, message: user.GetUserRequest, deadline: float) -> user.User:
        engine = self._service.engine  # the one that knows this user's items, should it be swapped
        found = await self._service.recommender.user(message.user_id, deadline)
        taste = engine.interests.taste(found.history)
        shift = taste.shift and user.InterestShift(
            kind=taste.shift.kind,
            old_interest=taste.shift.before,
            new_interest=taste.shift.after,
            time=timestamp(taste.shift.time),
            distance=taste.shift.distance,
        )
        return user.User(
            user_id=found.user_id,
            profile=dict(found.profile),
            interests=found.interests,
            interaction_count=found.history.count,
            recent_interests=taste.recent,
            long_term_interests=taste.long_term,
            interest_shift=shift or None,
        )

    async def merge_users(
        self, message: user.MergeUsersRequest, deadline: float
    ) -> user.MergeUsersResponse:
        await self._writer.merge_users(message.anonymous_id, message.user_id, deadline)
        return user.MergeUsersResponse()

    async def delete_user(
        self, message: user.DeleteUserRequest, deadline: float
    ) -> user.DeleteUserResponse:
        await self._writer.delete_user(message.user_id, deadline)
        return user.DeleteUserResponse()


async def _convert(
    field: str, messages: Sequence[_Message], convert: Callable[[_Message], _Record]
) -> list[_Record]:
    validation.check_size(field, messages, limits.BATCH_SIZE)  # first, as converting takes time
    records, time_slice = [], TimeSlice()
    for index, message in enumerate(messages):
        if time_slice.is_over:
            await time_slice.pause()
        try:
            records.append(convert(message))
        except InvalidInput as error:
            raise InvalidInput(f"{field}[{index}]: {error}") from None
    return records


def _event(message: event.Event, now: int) -> Event:
    time, context = time_of(message, "event_time"), message.context
    return Event(
        message.event_id or f"{now:x}{secrets.token_hex(8)}",
        message.user_id,
        message.item_id,
        message.type.lower() or CLICK,
        now if time is None else time,
        message.value if message.HasField("value") else None,
        message.request_id,
        dict(context) if context else EMPTY,
        message.order_id,
    )


def _sent(stored: Event) -> event.Event:
    fields = stored._asdict()
    return event.Event(event_time=timestamp(fields.pop("time")), **fields)


def _item(message: catalog.Item) -> ItemPatch:
    return ItemPatch(
        message.item_id,
        title=message.title if message.HasField("title") else None,
        text=message.text if message.HasField("text") else None,
        categories=list(message.categories) or None,
        attributes=mapping(message.attributes),
        hidden=message.hidden if message.HasField("hidden") else None,
        publish_time=time_of(message, "publish_time"),
        expire_time=time_of(message, "expire_time"),
        embedding=list(message.embedding) or None,
        image_uri=message.image_uri or None,
        clear=list(message.clear),
    )


def _user(message: user.User) -> UserPatch:
    interests = list(message.interests) or None
    return UserPatch(message.user_id, mapping(message.profile), interests, list(message.clear))
