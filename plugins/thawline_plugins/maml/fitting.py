"""The outer loop: minimise the loss after adaptation, backpropagating through the inner loop."""

import torch
from torch import Tensor
from torch.nn import functional

from thawline.plugin import Catalogue, State, TrainingData
from thawline_plugins.maml.adaptation import PROFILE_BUCKETS, MetaLearner
from thawline_plugins.maml.options import MamlOptions
from thawline_plugins.maml.tasks import TaskBatch, Tasks
from thawline_plugins.neural.items import ItemTable
from thawline_plugins.neural.optimisers import Adam
from thawline_plugins.neural.running import Hardware, schedule, seeded
from thawline_plugins.neural.stream import Stream

_LEARNING_RATE, _ITEM_DECAY = 0.01, 0.3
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
            learner = MetaLearner(
                *(torch.tensor(data.previous[name]) for name in MetaLearner._fields)
            )
            share = _WARM_SHARE
        optimiser = Adam((weight.requires_grad_() for weight in learner), _LEARNING_RATE)
        steps = share * options.epochs * len(tasks) / tasks.batch_size
        for lr_factor in schedule(steps, deadline, len(catalogue)):
            batch = tasks.sample()
            vectors = items.take(batch.items)
            users = _adapted(learner, batch, vectors)
            torch.autograd.backward(_loss(users, batch, vectors))
            optimiser.step(share * lr_factor)
            items.step(share * lr_factor)
        return {
            "crowd": tasks.background,
            "repeat_share": stream.repeat_share,
            **{name: weight.detach().numpy() for name, weight in learner._asdict().items()},
            **items.finish(users.detach().numpy()),
        }


def _untrained(options: MamlOptions) -> MetaLearner:
    return MetaLearner(
        start=torch.zeros(options.width),
        by_trait=torch.zeros(PROFILE_BUCKETS, options.width),
        rates=torch.full((options.steps, options.width), 4 / max(options.steps, 1)),
        recency=-0.3 * torch.arange(options.shots),
    )


def _adapted(learner: MetaLearner, batch: TaskBatch, vectors: Tensor) -> Tensor:
    tensor, features = _CPU.tensor, vectors[:, :-1]
    support = functional.embedding(tensor(batch.support), features)
    users = learner.start + tensor(batch.profile_features) @ learner.by_trait
    users = learner.adapt(torch, users, support, tensor(batch.mask), features[batch.background])
    return functional.pad(users, (0, 1), value=1)


def _loss(users: Tensor, batch: TaskBatch, vectors: Tensor) -> Tensor:
    """Sampled softmax on the events that came next."""
    tensor = _CPU.tensor
    positive = (functional.embedding(tensor(batch.targets), vectors) * users[:, None]).sum(-1)
    negative = (users @ vectors[batch.negatives].T + tensor(batch.log_q_correction)).logsumexp(
        1, True
    )
    return (functional.softplus(negative - positive) * tensor(batch.weights)).sum()
