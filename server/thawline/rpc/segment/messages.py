"""What one message of Segment's spec means here."""

import secrets
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)
from pydantic.alias_generators import to_camel

from thawline.config import Config
from thawline.config.base import refusal
from thawline.config.segment import EventMapping
from thawline.domain import clock, limits, validation
from thawline.domain.errors import InvalidInput
from thawline.domain.event_types import ORDERING, REVERSALS, normalised, standard_type
from thawline.domain.records import RATING, Event, UserPatch

_Value = TypeVar("_Value")


def _without_fraction(value: object) -> object:
    """Some languages' libraries send the number 7 as 7.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_nul(value: str) -> str:
    """PostgreSQL would fail the whole batch's lookups."""
    if "\0" in value:
        raise ValueError("it contains NUL")
    return value


# A constraint also has pydantic refuse half of a surrogate pair, which no database takes.
_Id = Annotated[
    str,
    Field(max_length=limits.ID_LENGTH, coerce_numbers_to_str=True),
    BeforeValidator(_without_fraction),
    AfterValidator(_without_nul),
]
_Text = Annotated[str, Field(max_length=limits.VALUE_LENGTH)]

_ID = TypeAdapter[str](_Id)
_NUMBER = TypeAdapter[float](float)
_TRAIT = TypeAdapter[Any](_Text | bool | float | list[_Text] | None)
_PRODUCTS = TypeAdapter[list[Any]](Annotated[list[Any], Field(max_length=limits.SEGMENT_PRODUCTS)])


class Merge(NamedTuple):
    anonymous_id: str
    user_id: str
    is_implied: bool = False
    """Its message is about something else, and stands even if the merge is refused."""


class Erasure(NamedTuple):
    user_id: str


class Reversal(NamedTuple):
    """A refund or cancellation that names no product, and so stands for its whole order."""

    template: Event


Change = Event | UserPatch | Merge | Erasure | Reversal


class Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    type: _Id
    message_id: _Id | None = None
    user_id: _Id | None = None
    anonymous_id: _Id | None = None
    previous_id: _Id | None = None
    event: _Id | None = None
    timestamp: datetime | None = None
    original_timestamp: datetime | None = None
    properties: Any = None
    traits: Any = None
    context: Any = None

    @property
    def name(self) -> str:
        return (self.event or "") if self.type == "track" else self.type

    @property
    def actor(self) -> str:
        return _required("userId or anonymousId", self.user_id or self.anonymous_id)

    @property
    def time(self) -> int:
        if not (moment := self.timestamp or self.original_timestamp):
            return clock.now()
        return clock.from_datetime(moment.replace(tzinfo=moment.tzinfo or UTC))


def parse(fields: object) -> Message:
    try:
        return Message.model_validate(fields)
    except ValidationError as error:
        raise refusal(error) from None


def changes(message: Message, config: Config) -> Iterator[Change]:
    """There are none for a message that is passed over. A bad trait does not cost a sign-in."""
    if message.type in ("track", "page", "screen", "group"):
        yield from _merge(message.anonymous_id, message.user_id, is_implied=True)
    match message.type:
        case "track" | "page" | "screen":
            yield from _track(message, config)
        case "identify":
            yield from _merge(message.anonymous_id, message.user_id)
            yield from _traits(message, config)
        case "alias":
            previous = _required("previousId", message.previous_id or message.anonymous_id)
            yield from _merge(previous, _required("userId", message.user_id))
        case "delete":
            yield Erasure(message.actor)


def _track(message: Message, config: Config) -> Iterator[Change]:
    """A bad product's error comes after the good ones' events."""
    mapping = _mapping(_required("event", message.name), config)
    if not mapping.type:
        return
    properties = _Properties(message.properties)
    template = Event(
        message.message_id or secrets.token_hex(16),
        message.actor,
        item_id="",
        type=mapping.type,
        time=message.time,
        request_id=properties.get("request_id", _ID) or "",
        order_id=properties.get("order_id", _ID) or "",
    )
    products = [_Properties(each) for each in properties.get("products", _PRODUCTS) or ()]
    if not products and not _item_id(properties, mapping, config):
        if template.order_id and standard_type(mapping.type) in REVERSALS:
            validation.check_event(template._replace(item_id="any"), clock.now())
            yield Reversal(template)
        return
    events, errors = [], []
    for product in products or [properties]:
        try:
            item_id, value = _item_id(product, mapping, config), _value(product, mapping)
            request_id = product.get("request_id", _ID) or template.request_id
            events.append(template._replace(item_id=item_id, value=value, request_id=request_id))
        except InvalidInput as error:
            errors.append(error)
    for line, event in enumerate(events):  # the ids are the same on a retry
        yield event._replace(event_id=f"{event.event_id}:{line}") if line else event
    if errors:
        raise errors[0]


def _mapping(name: str, config: Config) -> EventMapping:
    if own := config.segment.mapping(name):
        return own
    return EventMapping(type=standard_type(name) if config.events.knows(name) else "")


class _Properties:
    """Like Segment's own destinations, it takes `productId` for `product_id`."""

    def __init__(self, fields: object) -> None:
        self._fields = {
            normalised(key): value
            for key, value in _object(fields).items()
            if len(key) <= limits.ID_LENGTH  # `normalised` keeps a cache
        }

    def get(self, name: str, kind: TypeAdapter[_Value]) -> _Value | None:
        value = self._fields.get(normalised(name))
        return None if value in (None, "") else _checked(name, value, kind)


def _item_id(product: _Properties, mapping: EventMapping, config: Config) -> str:
    names = [mapping.item] if mapping.item else config.segment.item_properties
    return next((found for name in names if (found := product.get(name, _ID))), "")


def _value(product: _Properties, mapping: EventMapping) -> float | None:
    kind = standard_type(mapping.type)
    if mapping.value or kind == RATING:
        return product.get(mapping.value or RATING, _NUMBER)
    if kind not in ORDERING:
        return None
    try:
        price, quantity = product.get("price", _NUMBER), product.get("quantity", _NUMBER)
    except InvalidInput:  # a price such as "$19" must not cost us the purchase
        return None
    return None if price is None else abs(price * (quantity or 1))


def _merge(anonymous_id: str | None, user_id: str | None, is_implied: bool = False) -> list[Change]:
    is_sign_in = anonymous_id and user_id and anonymous_id != user_id
    return [Merge(str(anonymous_id), str(user_id), is_implied)] if is_sign_in else []


def _traits(message: Message, config: Config) -> list[Change]:
    # RudderStack's libraries send them in the context.
    sent = {**_object(_object(message.context).get("traits")), **_object(message.traits)}
    profile = {
        key: _checked(key, sent[key], _TRAIT) for key in config.segment.traits if key in sent
    }
    if not profile:
        return []
    interests = profile.pop("interests", None)
    if interests is not None and not isinstance(interests, list):
        interests = [str(interests)]
    validation.check_user(user := UserPatch(message.actor, profile, interests))
    return [user]


def _object(value: object) -> Mapping[str, Any]:
    """PHP sends an empty object as [], and other libraries as null."""
    return value if isinstance(value, dict) else {}


def _checked(name: str, value: object, kind: TypeAdapter[_Value]) -> _Value:
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        raise InvalidInput(f"{name}: {error.errors()[0]['msg']}") from None


def _required(name: str, value: str | None) -> str:
    if not value:
        raise InvalidInput(f"{name} is missing")
    return value
