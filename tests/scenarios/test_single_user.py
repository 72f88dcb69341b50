"""No single user decides what others see."""

import pytest


@pytest.mark.parametrize("name", ["films", "shop", "news"])
def test_each_site_serves_full_lists_from_a_trained_model(serve, name):
    site = serve(name)
    assert site.client.status().model_version
    titles = site.titles(site.client.recommend(site.users[0]))
    assert len(titles) == 10
    assert all(titles)
