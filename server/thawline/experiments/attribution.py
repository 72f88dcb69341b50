"""Credits events to the lists that they came from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from thawline.config.events import EventSettings
from thawline.domain.clock import DAY, SECOND
from thawline.experiments.enrolments import Enrolments
from thawline.experiments.registry import Record
from thawline.pipeline.interleaving import NEITHER
from thawline.store import Store
from thawline.store.experiments import credits
from thawline.store.experiments.credits import Credit, EnrolledEvent, ServedList

# Lists are written after the response, so an event can be stored before its list is.
# It is looked at again until it has been in the log for this long.
_SETTLE_TIME = 30 * SECOND

_PROGRESS = "experiments.events"
_PAGE = 250_000
LATE_EVENTS = 7 * DAY  # how long after an experiment's end its events may still arrive


def credit_events(
    store: Store, records: Mapping[str, Record], weights: EventSettings, now: int
) -> None:
    """Safe to repeat: an event has at most one credit in an experiment."""
    settled, seen, seen_at = store.get_setting(_PROGRESS, (0, 0, 0))
    head = store.head()
    live = {name: record for name, record in records.items() if record.stop > seen_at - LATE_EVENTS}
    for after in range(settled, head if live else 0, _PAGE):
        batch = credits.events_of(store, live.keys(), after, after + _PAGE)
        if batch and (new := list(_credits(store, live, weights, batch))):
            credits.save(store, new)
    if settled < head and abs(now - seen_at) >= _SETTLE_TIME:
        store.put_setting(_PROGRESS, (seen, head, now))


def _credits(
    store: Store,
    records: Mapping[str, Record],
    weights: EventSettings,
    batch: Sequence[EnrolledEvent],
) -> Iterator[Credit]:
    window = max(record.experiment.window for record in records.values())
    pairs = [pair for pair in sources(store, batch, window) if pair[1].variant]
    enrolments = Enrolments(store, records)
    enrolments.load(source for _, source in pairs)
    for event, source in pairs:
        for name, variant, _ in enrolments.counting(source):
            experiment = records[name].experiment
            if is_in_time(event, source, experiment.window):
                if experiment.kind == "interleaving" and source.teams:
                    team = source.teams[source.items.index(event.item)]
                    variant = variant if team == NEITHER else experiment.variants[int(team)].name
                yield event.position, name, variant, click(event, source, weights)


def is_in_time(event: EnrolledEvent, source: ServedList, window: int) -> bool:
    return bool(event.request_id) or event.time - source.time <= window


def click(event: EnrolledEvent, source: ServedList, weights: EventSettings) -> str | None:
    """A key for a sign of interest, under which each item of a list counts once."""
    liked = weights.weigh(event.type, event.value) > 0
    return f"{source.request_id} {event.item}" if liked else None


def sources(
    store: Store, batch: Sequence[EnrolledEvent], window: int
) -> list[tuple[EnrolledEvent, ServedList]]:
    """Of the lists that showed an event's user its item: the one it names, or else the latest."""
    named: dict[str, dict[int, list[EnrolledEvent]]] = defaultdict(dict)
    unnamed: dict[str, dict[int, list[EnrolledEvent]]] = defaultdict(dict)
    for event in batch:
        group = named[event.request_id] if event.request_id else unnamed[event.user_id]
        group.setdefault(event.item, []).append(event)
    found: dict[int, ServedList] = {}
    for served in credits.candidate_lists(store, batch, window):
        for waiting in named.get(served.request_id), unnamed.get(served.user_id):
            if waiting:
                for item in waiting.keys() & served.items:
                    _offer(served, waiting[item], found)
    return [(event, found[event.position]) for event in batch if event.position in found]


def _offer(source: ServedList, events: list[EnrolledEvent], found: dict[int, ServedList]) -> None:
    for event in events:
        # A time in whole seconds was probably truncated from some moment within that second.
        latest = event.time if event.time % SECOND else event.time + SECOND
        is_latest = found.get(event.position, source).time <= source.time <= latest
        if event.user_id == source.user_id and (event.request_id or is_latest):
            found[event.position] = source
