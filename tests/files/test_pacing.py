import pytest

from thawline.config.storage import StorageSettings
from thawline.files import import_events, import_items, import_users
from thawline.store import Store


@pytest.mark.parametrize(
    ("run", "header", "rows", "most"),
    [
        (import_events, "item,user", 2_500, 1_000),
        (import_items, "item,title", 450, 200),
        (import_users, "user,name", 450, 200),
    ],
)
def test_commits_are_small_only_beside_others(database_url, save, run, header, rows, most):
    def commits(name):
        sizes.clear()
        assert (
            run(store, save(header + "".join(f"\n{name}{n},x" for n in range(rows)))).accepted
            == rows
        )
        return sizes

    def write(writes):
        outcomes = Store.write(store, writes)
        sizes.append(outcomes[0].accepted)
        return outcomes

    settings, sizes = StorageSettings().at(database_url), []
    with Store.open(settings) as store:
        store.write = write
        assert commits("a") == [rows]
        with Store.open(settings):
            assert commits("b") == [most, most, rows - 2 * most]


def test_a_later_commit_rejects_the_right_line(store, sqlite_url, save):
    path = save("id,embedding\n" + "".join(f"{n},1 2\n" for n in range(230)) + "odd,1 2 3\n")
    with Store.open(StorageSettings().at(sqlite_url)):
        (cause,) = import_items(store, path).causes.values()
    assert cause.examples[0].line == 232
