"""A meta-learnt model that adapts to a new user in a few gradient steps, after MeLU."""

import numpy as np

from thawline.plugin import Query, State, TrainingData, Vectors
from thawline_plugins.maml.adaptation import MetaLearner, profile_features
from thawline_plugins.maml.options import MamlOptions
from thawline_plugins.neural.serving import ItemVectors, VectorStrategy


class Maml(VectorStrategy):
    """Starts from the user's profile, and takes a few gradient steps on their latest events."""

    options: MamlOptions
    reason = "Fits what you have chosen so far"

    def train(self, data: TrainingData, deadline: float) -> State:
        from thawline_plugins.maml.fitting import fit  # keeps torch out of serving workers

        return fit(data, self.catalogue, self.options, deadline)

    def load(self, state: State) -> None:
        super().load(state)
        if state:
            self._learner = MetaLearner(*(np.asarray(state[name]) for name in MetaLearner._fields))
            self._background = np.asarray(state["vectors"])[state["crowd"], :-1]

    def user_vector(self, query: Query, items: ItemVectors) -> Vectors:
        learner = self._learner
        support = items.embed(query.history.items[::-1][: self.options.shots])[:, :-1]
        user = learner.start + learner.by_trait[profile_features(query.profile)].sum(axis=0)
        user = learner.adapt(np, user, support, np.ones(len(support), np.float32), self._background)
        return np.append(user, np.float32(1))
