"""The outer loop: improve what a user is offered after adapting, through the adaptation."""

import torch
from torch import Tensor
from torch.nn import functional

from thawline.plugin import Catalogue, State, TrainingData
from thawline_plugins.maml.adaptation import TRAITS, Learner
from thawline_plugins.maml.options import MamlOptions
from thawline_plugins.maml.tasks import Batch, Tasks
from thawline_plugins.neural.items import ItemTable
from thawline_plugins.neural.optimisers import Adam
from thawline_plugins.neural.running import Hardware, schedule, seeded
from thawline_plugins.neural.stream import Stream

_RATE, _ITEM_DECAY = 0.01, 0.3
_WARM_SHARE = 0.5  # of the rates and the epochs, after a warm start
_CPU = Hardware(torch.device("cpu"), torch.float32)


def fit(data: TrainingData, catalogue: Catalogue, options: MamlOptions, deadline: float) -> State:
    stream = Stream(data.events.liked, len(catalogue))
    tasks = Tasks(stream, data, options.shots)
    with seeded(data.seed, tasks.batch_size):
        items = ItemTable(catalogue, stream.counts, options.width, _ITEM_DECAY, _CPU)
        learner, share = _untrained(options), 1.0
        if data.previous:
            items.resume(data.previous)
            learner = Learner(*(torch.tensor(data.previous[name]) for name in Learner._fields))
            share = _WARM_SHARE
        optimiser = Adam((weight.requires_grad_() for weight in learner), _RATE)
        steps = share * options.epochs * len(tasks) / tasks.batch_size
        for pace in schedule(steps, deadline, len(catalogue)):
            batch = tasks.draw()
            vectors = items.take(batch.items)
            users = _adapted(learner, batch, vectors)
            torch.autograd.backward(_loss(users, batch, vectors))
            optimiser.step(share * pace)
            items.step(share * pace)
        return {
            "crowd": tasks.crowd,
            "repeat_share": stream.repeat_share,
            **{name: weight.detach().numpy() for name, weight in learner._asdict().items()},
            **items.finish(users.detach().numpy()),
        }


def _untrained(options: MamlOptions) -> Learner:
    return Learner(
        start=torch.zeros(options.width),
        by_trait=torch.zeros(TRAITS, options.width),
        rates=torch.full((options.steps, options.width), 4 / max(options.steps, 1)),
        recency=-0.3 * torch.arange(options.shots),
    )


def _adapted(learner: Learner, batch: Batch, vectors: Tensor) -> Tensor:
    tensor, features = _CPU.tensor, vectors[:, :-1]
    chosen = functional.embedding(tensor(batch.chosen), features)
    users = learner.start + tensor(batch.traits) @ learner.by_trait
    users = learner.adapt(torch, users, chosen, tensor(batch.real), features[batch.crowd])
    return functional.pad(users, (0, 1), value=1)


def _loss(users: Tensor, batch: Batch, vectors: Tensor) -> Tensor:
    """Sampled softmax on the events that came next."""
    tensor = _CPU.tensor
    right = (functional.embedding(tensor(batch.targets), vectors) * users[:, None]).sum(-1)
    wrong = (users @ vectors[batch.negatives].T + tensor(batch.rarity)).logsumexp(1, True)
    return (functional.softplus(wrong - right) * tensor(batch.weights)).sum()
