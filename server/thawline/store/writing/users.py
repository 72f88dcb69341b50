"""Upserting, merging and erasing users."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import bindparam, select

from thawline.domain import limits
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.records import UserPatch
from thawline.store import identity, readings, rows
from thawline.store.database import among
from thawline.store.experiments import users as experiments
from thawline.store.schema import aliases, enrolments, events, notices, users
from thawline.store.writing.commit import Commit, WriteCounts
from thawline.store.writing.patches import patched

_ERASED = "was erased, and has had no event since"
_USER = bindparam("user", type_=events.c.user_id.type)
_ANY_EVENT = select(events.c.position).where(events.c.user_id == _USER).limit(1)
_EVENT_IDS = select(events.c.event_id).where(events.c.user_id == _USER)
_OLDEST_EVENT_IDS = _EVENT_IDS.order_by(events.c.time).limit(bindparam("most"))
_DROP_EVENTS = events.delete().where(among(events.c.event_id))
_NEWEST = (
    select(events.c.position)
    .where(events.c.user_id == _USER)
    .order_by(events.c.time.desc())
    .limit(bindparam("most"))
)
_MOVE_NEWEST = (
    events.update().where(events.c.position.in_(_NEWEST)).values(user_id=bindparam("owner"))
)
_EXPERIMENTS = select(enrolments.c.experiment).where(enrolments.c.user_id == _USER)
_UNENROL = enrolments.delete().where(enrolments.c.user_id == _USER, among(enrolments.c.experiment))
_DROP_PROFILE = users.delete().where(users.c.user_id == _USER)
_MOVE_EVENTS, *_MOVE = [
    table.update().where(table.c.user_id == _USER).values(user_id=bindparam("owner"))
    for table in (events, aliases, enrolments)
]
_ERASE = [
    table.delete().where(among(table.c.user_id))
    for table in (events, users, aliases, enrolments, notices)
]


def upsert(commit: Commit, patches: Sequence[UserPatch]) -> WriteCounts:
    session = commit.session
    owners = identity.owners(session, {patch.user_id for patch in patches})
    user_ids = [owners.get(patch.user_id, patch.user_id) for patch in patches]
    known = identity.profiles(session, set(user_ids))
    erased = _still_erased(commit, known)
    counts, changed = WriteCounts(), {}
    for index, (user_id, patch) in enumerate(zip(user_ids, patches, strict=True)):
        try:
            if user_id in erased:
                raise InvalidInput(f"the user {_ERASED}")
            user = patched(known[user_id], patch)
        except InvalidInput as error:
            counts.rejected.append((index, str(error)))
            continue
        if rows.from_user(user) == rows.from_user(known[user_id]):
            counts.duplicates += 1
        else:
            known[user_id] = changed[user_id] = user
            counts.accepted += 1
    session.replace(users, [rows.from_user(user) for user in changed.values()])
    commit.notify(changed, profile_only=True)
    return counts


def set_units(commit: Commit, units: Mapping[str, str]) -> None:
    session = commit.session
    skipped = _still_erased(commit, units).union(identity.owners(session, units))
    changed = {
        user_id: user._replace(unit=units[user_id])
        for user_id, user in identity.profiles(session, units).items()
        if user.unit != units[user_id] and user_id not in skipped
    }
    session.replace(users, [rows.from_user(user) for user in changed.values()])
    commit.notify(changed, profile_only=True)


def merge(commit: Commit, anonymous_id: str, user_id: str, most_events: int | None) -> WriteCounts:
    session = commit.session
    owners = identity.owners(session, [anonymous_id, user_id])
    owner = owners.get(user_id, user_id)
    if owners.get(anonymous_id) == owner:
        if session.rows(_ANY_EVENT, user=anonymous_id):
            if not _move_events(commit, anonymous_id, owner, most_events):
                return WriteCounts()
            commit.notify(identity.with_aliases(session, [owner]))
        commit.moves.append((anonymous_id, owner))  # in case the first try died before this step
        return WriteCounts(duplicates=1)
    if anonymous_id in owners:
        return _refuse(anonymous_id, "already belongs to another user")
    if anonymous_id == owner:
        return _refuse(anonymous_id, "is the user that it would be merged into")
    erased = _still_erased(commit, [anonymous_id, owner])
    if anonymous_id in erased:
        return _refuse(anonymous_id, _ERASED)
    if erased:
        return WriteCounts(rejected=[(0, f"user_id {quoted(user_id)} {_ERASED}")])
    _merge_profiles(commit, anonymous_id, owner)
    session.run(_UNENROL, user=anonymous_id, ids=session.column(_EXPERIMENTS, user=owner))
    for statement in _MOVE:
        session.run(statement, user=anonymous_id, owner=owner)
    finished = _move_events(commit, anonymous_id, owner, most_events)
    session.insert(aliases, [(anonymous_id, owner)])
    commit.notify(identity.with_aliases(session, [owner]))
    commit.moves.append((anonymous_id, owner))
    return WriteCounts(accepted=int(finished))


def erase(commit: Commit, user_id: str, most_events: int | None) -> WriteCounts:
    session = commit.session
    owner = identity.owners(session, [user_id]).get(user_id, user_id)
    if most_events:
        oldest = session.column(_OLDEST_EVENT_IDS, user=owner, most=most_events + 1)
        if len(oldest) > most_events:
            commit.erased_events.add(oldest[:most_events], commit.now)
            session.run(_DROP_EVENTS, ids=oldest[:most_events])
            return WriteCounts()
    user_ids = identity.with_aliases(session, [owner])
    for erased in user_ids:  # an unfinished merge leaves events with an alias
        commit.erased_events.add(session.column(_EVENT_IDS, user=erased), commit.now)
    commit.erased_users.add(user_ids, commit.now)
    experiments.erase(session, user_ids)
    readings.erase(session, user_ids)
    for statement in _ERASE:
        session.run(statement, ids=user_ids)
    commit.notify(user_ids, erased=True)
    commit.erasure_position, commit.erasure_time = commit.head, commit.now
    commit.moves += [(erased, None) for erased in user_ids]
    return WriteCounts(accepted=1)


def _move_events(commit: Commit, anonymous_id: str, owner: str, most: int | None) -> bool:
    """Returns whether they have all moved."""
    if most:
        commit.session.run(_MOVE_NEWEST, user=anonymous_id, owner=owner, most=most)
    else:
        commit.session.run(_MOVE_EVENTS, user=anonymous_id, owner=owner)
    return not commit.session.rows(_ANY_EVENT, user=anonymous_id)


def _still_erased(commit: Commit, user_ids: Collection[str]) -> set[str]:
    """Profiles and merges carry no time, so only a new event shows that an erased user is back."""
    erased = commit.erasure_times(user_ids)
    return {user_id for user_id in erased if not commit.session.rows(_ANY_EVENT, user=user_id)}


def _refuse(anonymous_id: str, reason: str) -> WriteCounts:
    return WriteCounts(rejected=[(0, f"anonymous_id {quoted(anonymous_id)} {reason}")])


def _hands_over_unit(commit: Commit, anonymous_id: str, owner: str) -> bool:
    session, now = commit.session, commit.now
    if experiments.is_enrolled(session, owner, now):
        return False
    # A new account always takes it, as the visitor's enrolment may still be in a buffer.
    is_new = not session.rows(_ANY_EVENT, user=owner)
    return is_new or experiments.is_enrolled(session, anonymous_id, now)


def _merge_profiles(commit: Commit, anonymous_id: str, owner: str) -> None:
    anonymous, known = identity.profiles(commit.session, [anonymous_id, owner]).values()
    extra = [pair for pair in anonymous.profile.items() if pair[0] not in known.profile]
    merged = known._replace(
        unit=anonymous.unit if _hands_over_unit(commit, anonymous_id, owner) else known.unit,
        profile=dict([*known.profile.items(), *extra][: limits.FIELDS]),
        interests=known.interests or anonymous.interests,
    )
    commit.session.run(_DROP_PROFILE, user=anonymous_id)
    if merged != known:
        commit.session.replace(users, [rows.from_user(merged)])
