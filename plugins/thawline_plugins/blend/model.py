"""A blend's networks, from examples to stored state and back."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from thawline.plugin import Catalogue, Floats, Ints, Query, State, TrainingData, compiled_in_place
from thawline_plugins.blend import elimination, fitting, gating, targets
from thawline_plugins.blend.features import FeatureBuilder, audiences
from thawline_plugins.blend.fitting import MIN_TARGETS
from thawline_plugins.blend.gating import LATER, NEXT, PICKS, TIMELESS, Results
from thawline_plugins.blend.network import Network
from thawline_plugins.blend.options import BlendOptions
from thawline_plugins.blend.targets import Target


class Model(NamedTuple):
    builder: FeatureBuilder
    networks: Sequence[Network]
    """By situation."""

    @classmethod
    def load(cls, state: State, catalogue: Catalogue) -> "Model":
        networks = {
            name: Network(*(np.array(state[f"{name}_{part}"]) for part in Network._fields))
            for name in state["networks"]
        }
        return cls(FeatureBuilder.load(state, catalogue), [networks[n] for n in state["networks"]])

    def scores(self, queries: Sequence[Query]) -> list[Floats]:
        """For each query, its candidates' probabilities."""
        features, offsets = self.builder.build(queries)
        networks = [self.networks[gating.situation(query)] for query in queries]
        spans = list(pairwise(offsets.tolist()))
        if all(network is networks[0] for network in networks):
            scores = networks[0].scores(features).astype(np.float64)
        else:
            pairs = zip(networks, spans, strict=True)
            scores = np.concatenate([n.scores(features[a:b]) for n, (a, b) in pairs], dtype="f8")
        _softmax(scores, offsets)
        return [scores[start:end] for start, end in spans]


def fit(data: TrainingData, catalogue: Catalogue, options: BlendOptions) -> State | None:
    """None with too few examples."""
    if data.overdue and data.catching_up and data.previous:
        return {**data.previous, "audiences": audiences(data.events)}
    sales = _sales(data, options)
    aims_at_sales = len(sales) >= MIN_TARGETS
    main = sales if aims_at_sales else targets.next_choices(data.examples)
    if len(main) < MIN_TARGETS:
        return None
    lasting = [] if aims_at_sales or data.overdue else targets.later_likes(data.examples)
    earlier = audiences(data.events if data.before_examples is None else data.before_examples)
    builder, spare = FeatureBuilder.fit([each.query for each in main], catalogue, earlier), []
    if data.catching_up and data.previous:  # the check was of these, and the search is slow
        spare = data.previous["spare_sources"]
    elif options.spare_sources and not data.overdue:
        spare = elimination.spare_sources(main, lasting, builder, data.seed)
    main, lasting = elimination.without(main, spare), elimination.without(lasting, spare)

    train = partial(fitting.fit_or_follow, sources=builder.sources, seed=data.seed)
    lists = fitting.lists_of(main, builder)
    networks, chosen = {NEXT: train(lists, builder.all_features)}, [NEXT] * gating.SITUATIONS
    taught_on = {NEXT: lists}
    if len(lasting) >= MIN_TARGETS:
        later, names = fitting.lists_of(lasting, builder), lasting[0].query.table.names
        timeless = builder.timeless_features([name in options.trend_sources for name in names])
        taught_on[LATER] = taught_on[TIMELESS] = later
        networks[LATER] = train(later, builder.all_features)
        networks[TIMELESS] = train(later, timeless)
        if len(picks := elimination.without(targets.later_likes(data.picks), spare)) >= MIN_TARGETS:
            taught_on[PICKS] = fitting.lists_of(picks, builder)
            networks[PICKS] = train(taught_on[PICKS], timeless)
        chosen = gating.choose(Results(networks, main, lists), Results(networks, lasting, later))
    trust = {n: fitting.trust(networks[n], taught_on[n], builder.sources) for n in {*chosen}}
    networks = {
        n: fitting.shrunk(networks[n], max(trust[n], trust[NEXT]), builder.sources) for n in trust
    }
    return {
        **builder._replace(audiences=audiences(data.events)).state(),
        **{f"{n}_{part}": array for n in chosen for part, array in networks[n]._asdict().items()},
        "networks": chosen,
        "spare_sources": spare,
    }


def _sales(data: TrainingData, options: BlendOptions) -> list[Target]:
    if options.objective == "value":
        return targets.later_value(data.examples, data.events)
    return targets.later_purchases(data.examples) if options.objective == "purchases" else []


@compiled_in_place
def _softmax(scores: Floats, offsets: Ints) -> None:
    for query in range(len(offsets) - 1):
        own, peak, total = scores[offsets[query] : offsets[query + 1]], -np.inf, 0.0
        for logit in own:
            peak = max(peak, logit)
        for row in range(len(own)):
            own[row] = np.exp(own[row] - peak)
            total += own[row]
        for row in range(len(own)):
            own[row] *= 1 / total
