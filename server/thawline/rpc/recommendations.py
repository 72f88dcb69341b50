"""RecommendationService."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from pydantic import ValidationError

from thawline.config import Config, Rule
from thawline.config.base import refusal
from thawline.domain import clock, limits
from thawline.domain.errors import InvalidInput
from thawline.domain.time_slice import TimeSlice
from thawline.domain.validation import check_id, check_size
from thawline.pipeline import Answer, Request
from thawline.pipeline.request import default_count
from thawline.pipeline.trace import Trace
from thawline.rpc import values
from thawline.service import Service
from thawline.v1 import recommendation_pb2 as pb

_Response = TypeVar("_Response", pb.RecommendResponse, pb.SimilarItemsResponse)
_SCALARS = str, int, float


class Recommendations:
    def __init__(self, service: Service) -> None:
        self._service, self._recommender = service, service.recommender

    async def recommend(
        self, message: pb.RecommendRequest, deadline: float
    ) -> pb.RecommendResponse:
        request = to_request(message, self._service.config)
        answer = await self._recommender.recommend(request, deadline)
        response = _fill(pb.RecommendResponse(), answer)
        if answer.fields:
            await _add_fields([response], [answer])
        return response

    async def similar_items(
        self, message: pb.SimilarItemsRequest, deadline: float
    ) -> pb.SimilarItemsResponse:
        check_id("item_id", message.item_id)
        request = to_request(message, self._service.config)
        answer = await self._recommender.recommend(request, deadline)
        response = _fill(pb.SimilarItemsResponse(), answer)
        await _add_fields([response], [answer])
        return response

    async def batch_recommend(
        self, message: pb.BatchRecommendRequest, deadline: float
    ) -> pb.BatchRecommendResponse:
        check_size("requests", message.requests, limits.BATCH_REQUESTS)
        config = self._service.config
        if sum(_count(each, config) for each in message.requests) > limits.BATCH_COUNT:
            raise InvalidInput(f"requests ask for more than {limits.BATCH_COUNT} items in all")
        answers = await self._recommender.recommend_many(
            _requests(message.requests, config), deadline, message.distinct
        )
        response, time_slice = pb.BatchRecommendResponse(), TimeSlice()
        for answer in answers:
            _fill(response.responses.add(), answer)
            if time_slice.is_over:
                await time_slice.pause()
        await _add_fields(response.responses, answers)
        return response


def to_request(message: Any, config: Config) -> Request:
    """Only the fields that were sent are read, since each read of a message costs a call."""
    request = Request()
    for field, value in message.ListFields():
        name = field.name
        if name == "context":
            value = dict(value)
        elif name == "rules":
            check_size(name, value, limits.RULES)
            value = [_rule(each, f"rules[{index}]") for index, each in enumerate(value)]
        elif not isinstance(value, _SCALARS):
            value = list(value)
        setattr(request, "similar_to" if name == "item_id" else name, value)
    if (request.similar_to or request.recent_item) and not message.placement:
        request.placement = "similar"
    if request.candidate_ids:
        request.count = _count(message, config)
    return request


def _count(message: Any, config: Config) -> int:
    placement = message.placement or "default"
    return message.count or default_count(config, placement, len(message.candidate_ids))


def _requests(messages: Iterable[pb.RecommendRequest], config: Config) -> Iterator[Request]:
    for index, message in enumerate(messages):
        try:
            yield to_request(message, config)
        except InvalidInput as error:
            raise InvalidInput(f"requests[{index}]: {error}") from None


def _rule(message: pb.Rule, key: str) -> Rule:
    given = {field.name: value for field, value in message.ListFields()}
    try:
        for name in "start", "end":
            if (time := values.time_of(message, f"{name}_time")) is not None:
                given[name] = clock.to_datetime(time)
                del given[f"{name}_time"]
        return Rule.model_validate(given | {"pin": list(message.pin)})
    except ValidationError as error:
        raise refusal(error, key) from None
    except OverflowError:
        raise InvalidInput(f"{key}: a time is out of range") from None


def _fill(response: _Response, answer: Answer) -> _Response:
    add = response.items.add
    for item_id, score, source, reason in zip(
        answer.item_ids, answer.scores, answer.sources, answer.reasons, strict=True
    ):
        add(item_id=item_id, score=score, source=source, reason=reason)
    response.request_id = answer.request_id
    response.route, response.strategy = answer.route, answer.strategy
    response.next_page_token = answer.next_page_token
    if answer.degraded:
        response.degraded = "; ".join(answer.degraded)
    if answer.warnings:
        response.warning = "; ".join(answer.warnings)
    if answer.variant:
        response.experiment, response.variant = answer.experiment, answer.variant
    if (about := answer.about) and isinstance(response, pb.RecommendResponse):
        category = "" if about.item_id else about.categories[0]
        response.about.CopyFrom(
            pb.Subject(item_id=about.item_id, title=about.title, category=category)
        )
    if answer.trace:
        response.explanation.CopyFrom(_explanation(answer.trace, answer.interactions))
    return response


async def _add_fields(responses: Iterable[_Response], answers: Iterable[Answer]) -> None:
    await values.fill(
        (response.items[row].fields, fields)
        for response, answer in zip(responses, answers, strict=True)
        for row, fields in enumerate(answer.fields)
    )


def _explanation(trace: Trace, interactions: int) -> pb.Explanation:
    return pb.Explanation(
        interaction_count=interactions,
        model_version=trace.model,
        sources=[source._asdict() for source in trace.sources],
        stages=[stage._asdict() for stage in trace.stages],
        why_not=trace.why_not,
        rules=[rule._asdict() for rule in trace.rules],
    )
