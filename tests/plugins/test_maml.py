import numpy as np
import pytest
import torch

from support.habits import read_one_topic_each, sandbox_for
from thawline.testing import StrategyContract
from thawline_plugins.maml.adaptation import MetaLearner

TOPICS = ("sport", "food", "tech", "art")
UNHURRIED = 600


class TestContract(StrategyContract):
    plugin = "maml"
    options = {"epochs": 1}  # noqa: RUF012


def on_topic(answers):
    return np.mean([item.startswith(topic) for topic, a in answers.items() for item in a.item_ids])


@pytest.mark.parametrize(("steps", "least", "most"), [(3, 0.9, 1), (0, 0, 0.4)])
def test_adapting_finds_a_new_users_topic_and_not_adapting_does_not(steps, least, most):
    with sandbox_for("maml", f"steps = {steps}") as sandbox:
        read_one_topic_each(sandbox, TOPICS)
        sandbox.fit(UNHURRIED)
        answers = {t: sandbox.recommend(recent_item_ids=[f"{t}-0"], count=5) for t in TOPICS}
        assert least <= on_topic(answers) <= most


def test_a_profile_sets_where_a_user_starts():
    with sandbox_for("maml") as sandbox:
        read_one_topic_each(sandbox, TOPICS)
        for user in range(80):
            sandbox.profile(f"user-{user}", region=f"region-{user % 4}")
        for number, topic in enumerate(TOPICS):
            sandbox.profile(f"new-{topic}", region=f"region-{number}")
        sandbox.fit(UNHURRIED)
        assert on_topic({t: sandbox.recommend(f"new-{t}", count=5) for t in TOPICS}) > 0.9


def test_an_inner_step_is_a_gradient_step_in_torch_and_in_numpy():
    torch.manual_seed(0)
    user, chosen, crowd = torch.randn(4, requires_grad=True), torch.randn(3, 4), torch.randn(9, 4)
    learner = MetaLearner(None, None, rates=torch.rand(1, 4), recency=torch.zeros(3))
    loss = ((user @ crowd.T).logsumexp(0) - chosen[:2] @ user).sum() / 3
    (gradient,) = torch.autograd.grad(loss, user)
    expected = (user - learner.rates[0] * gradient).detach().numpy()

    given = user.detach(), chosen, torch.tensor([1.0, 1.0, 0.0]), crowd
    assert learner.adapt(torch, *given).numpy() == pytest.approx(expected, abs=1e-5)
    plain = MetaLearner(None, None, learner.rates.numpy(), learner.recency.numpy())
    assert plain.adapt(np, *(x.numpy() for x in given)) == pytest.approx(expected, abs=1e-5)
