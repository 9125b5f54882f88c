import collections
import os
import traceback

import pytest

from bobbin.client import ApplicationFailed, Client, ConnectError

BUNDLE = os.environ["BUNDLE"]


@pytest.fixture
def cluster():
    with Client() as client:
        yield client


@pytest.fixture
def books(tmp_path):
    (tmp_path / "books/more").mkdir(parents=True)
    (tmp_path / "books/a.txt").write_text("one two two\n" * 50_000)
    (tmp_path / "books/more/b b.txt").write_text("two three")
    (tmp_path / "books/empty").touch()
    return tmp_path / "books"


def test_a_job_from_its_upload_to_its_result(cluster, books, tmp_path):
    app = cluster.run(BUNDLE, uploads=books, reducers=2, split_size="100k", name="from python")
    assert [report.name for report in app.watch()][-1] == "from python"
    assert len(app.logs()) == len(app.report().containers)
    counts = collections.Counter()
    for part in app.fetch(tmp_path / "new/counts").glob("part-*"):
        counts.update({word: int(n) for word, n in map(str.split, part.read_text().splitlines())})
    assert counts == {"one": 50_000, "two": 100_001, "three": 1}
    with pytest.raises(ConnectError, match="is gone"):
        app.fetch(tmp_path / "again")
    assert not (tmp_path / "again").exists()


def test_a_killed_job_raises(cluster, books):
    app = cluster.run(BUNDLE, uploads=books, split_size="1k")
    app.kill("no longer needed")
    with pytest.raises(ApplicationFailed, match="no longer needed"):
        app.wait()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reducers": "many"}, "--reducers cannot be"),
        ({"colour": "red"}, "no option"),
        ({"output": "relative"}, "must start with a slash"),
        ({"output": "/etc/counts"}, "may write"),
        ({"inputs": "/etc"}, "upload that too"),
    ],
)
def test_refusals(cluster, books, options, message):
    with pytest.raises(ConnectError, match=message):
        cluster.run(BUNDLE, uploads=books, **options)


def test_a_broken_client_file_does_not_show_its_token(tmp_path):
    file = tmp_path / "client.yaml"
    file.write_text("addresses: [https://127.0.0.1:1]\ntoken:\u00a0secret\nca: x\n", encoding="utf-8")
    with pytest.raises(ValueError, match="not valid YAML near line") as caught:
        Client(file)
    assert "secret" not in "".join(traceback.format_exception(caught.value))
