import pytest

pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")


def test_an_import_prints_its_mapping_and_accounts_for_every_row(thawline, save, tmp_path):
    path = save("who,what,[b]\nu,a,1\n,=b,2\nu,c\n", "log.csv")
    flags = "--user-col", "who", "--item-col", "what", "--rejects", "rejects.csv"
    code, output = thawline("import", "events", path, path, *flags)
    assert not code
    assert "[b]          -> ignored" in output
    assert "6 rows read: 1 accepted, 1 duplicate, 4 rejected" in output
    assert "who is empty: log.csv line 3" in output
    assert f"{path},3,who is empty," in (tmp_path / "rejects.csv").read_text()


@pytest.mark.parametrize("text", ["user,item\n", "user,item\n,a\n"])
def test_an_import_that_stores_nothing_fails(thawline, save, text):
    code, _ = thawline("import", "events", save(text))
    assert code.startswith("error: nothing was stored")


def test_an_export_without_users_is_restored_whole(thawline, save, monkeypatch):
    thawline("import", "events", save("user,item\nu,a\n"))
    thawline("import", "items", save("id,heading\na,Mug\n"), "--title-col", "heading")
    assert "events.jsonl: 1 rows" in thawline("export", "out")[1]
    monkeypatch.setenv("THAWLINE_DATABASE_URL", "sqlite:///other.db")
    code, output = thawline("import", "all", "out")
    assert not code
    assert "2 accepted" in output


def test_the_list_of_rejects_replaces_no_other_file(thawline, save):
    path = save("user,item\nu,a\n")
    for _ in range(2):
        assert not thawline("import", "events", path, "--rejects", "list.csv")[0]
    assert "File exists" in thawline("import", "events", path, "--rejects", path)[0]
    assert path.read_text() == "user,item\nu,a\n"


def test_an_import_names_the_types_that_it_does_not_know(thawline, save):
    path = save(
        "user,item,event\nu,a,addtocart\nu,b,zap\nu,c,zap\nu,d,hover\nu,e,Remove From Cart\n"
    )
    save("[events.weights]\nhover = 0", "thawline.toml")
    assert "like a click: 'zap' (2). Give" in thawline("import", "events", path)[1]


def test_an_import_says_when_ratings_pass_the_scale(thawline, save):
    assert "rating_scale" not in thawline("import", "events", save("user,item,rating\nu,a,5"))[1]
    assert "best rating is 9" in thawline("import", "events", save("user,item,rating\nu,a,9"))[1]
