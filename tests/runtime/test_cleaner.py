import os
import shutil
import signal
from urllib.error import HTTPError
from urllib.request import urlopen

from support.servers import eventually, stock
from support.sites import BY_HAND, Site, attempt


def test_a_server_outlives_its_temporary_files(tmp_path, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")

    def metrics():
        try:
            with urlopen(f"{site.console}/metrics") as page:
                return page.read().decode()
        except HTTPError:
            return ""

    def clean():
        for folder in temporary.iterdir():
            shutil.rmtree(folder, ignore_errors=True)

    with Site(tmp_path, env={"TMPDIR": str(temporary)}) as site:
        stock(site.client)
        clean()
        site.client.train()
        eventually(lambda: "thawline_model_version 1.0" in metrics(), 300)

        next(temporary.glob("thawline-*/histogram*")).unlink()
        eventually(lambda: len(site.logged("counters restart from 0")) == 2)
        eventually(lambda: "thawline_model_version 1.0" in metrics())
        site.client.similar_items("i1")
        assert 'thawline_call_seconds_count{method="SimilarItems"} 1.0' in metrics()

        site.configure(BY_HAND.replace('name = "all"', 'name = "edited"'))
        eventually(lambda: site.logged("the config was reloaded"))
        site.configure("not a config")
        clean()
        os.kill(before := site.client.status().process_id, signal.SIGKILL)
        assert eventually(lambda: attempt(site.client.status), 300).process_id != before
        assert site.client.recommend("u1").route == "edited"
    assert not list(temporary.glob("thawline-*/*.db"))
