"""A time-aware Transformer over the user's latest events."""

from weakref import WeakKeyDictionary

import numpy as np

from thawline.plugin import History, Query, State, TrainingData, Vectors
from thawline_plugins.neural.serving import ItemVectors, VectorStrategy
from thawline_plugins.sequential import gaps
from thawline_plugins.sequential.options import SequentialOptions


class Sequential(VectorStrategy):
    """Predicts the next item from the order and timing of a history, and from items' content."""

    options: SequentialOptions
    reason = "Follows from your recent activity"

    def train(self, data: TrainingData, deadline: float) -> State:
        from thawline_plugins.sequential.fitting import fit  # keeps torch out of serving workers

        return fit(data, self.catalogue, self.options, deadline)

    def load(self, state: State) -> None:
        import onnxruntime

        super().load(state)
        self._user_vectors: WeakKeyDictionary[History, tuple[int, Vectors]] = WeakKeyDictionary()
        if state:
            settings = onnxruntime.SessionOptions()
            settings.intra_op_num_threads = settings.inter_op_num_threads = 1
            providers = ["CPUExecutionProvider"]
            self._network = onnxruntime.InferenceSession(state["graph"], settings, providers)

    def user_vector(self, query: Query, items: ItemVectors) -> Vectors | None:
        latest = slice(-self.options.window, None)
        times = query.history.times[latest]
        if not len(times):
            return None
        # A history never changes, so pages and refreshes reuse its vector until the pause grows.
        pause = int(gaps.bucket(np.asarray(query.now - times.item(-1))))
        cached = self._user_vectors.get(query.history)
        if cached is None or cached[0] != pause:
            inputs = {
                "vectors": items.embed(query.history.items[latest]),
                "gaps": gaps.bucket(np.concatenate((times[1:], (query.now,))) - times),
            }
            cached = pause, self._network.run(["user"], inputs)[0]
            self._user_vectors[query.history] = cached
        return cached[1]
