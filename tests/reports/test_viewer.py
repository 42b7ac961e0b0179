import csv
import io
import json
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import av
import psutil
import pytest

import rollbook
from tests.folders import array
from tests.reports.viewing import viewer


def get(url, path, method="GET", body=None, **headers):
    connection = HTTPConnection(urlsplit(url).netloc)
    token = {"Authorization": urlsplit(url).query.replace("=", " ")}
    connection.request(method, path, body, headers=token | headers)
    response = connection.getresponse()
    return response.status, response.read(), response.headers


def post(url, path, document, **headers):
    return get(
        url, path, "POST", json.dumps(document), **{"Content-Type": "application/json"} | headers
    )


@pytest.fixture(scope="module")
def url(dataset, tmp_path_factory):
    with viewer(dataset, cwd=tmp_path_factory.mktemp("marks")) as address:
        yield address


def test_it_listens_on_loopback_alone(url):
    port = urlsplit(url).port
    own = (
        c for p in psutil.Process().children() for c in p.net_connections() if c.laddr.port == port
    )
    assert {each.laddr.ip for each in own} == {"127.0.0.1"}


@pytest.mark.parametrize("path", ["/", "/episodes/0", "/videos/0-0-x.mp4", "/episodes.csv", "/no"])
def test_nothing_is_served_without_the_token(url, path):
    bare, token = url.split("?token=")
    cookie = f"rollbook-view-{urlsplit(url).port}"
    for query, headers in (
        ("", {}),
        ("?token=", {}),
        (f"?token={token[:-1]}", {}),
        ("?token=%C3%A9", {}),
        ("", {"Cookie": f"{cookie}=wrong", "Authorization": "token wrong"}),
    ):
        status, text, answered = get(bare, path + query, **headers)
        assert (status, "Set-Cookie" in answered) == (403, False)
        assert text == b"rollbook view needs its token: open the whole address that it printed"


def test_the_printed_address_lets_a_browser_in_for_all_later_requests(url):
    bare, query = url.split("?")
    status, page, headers = get(bare, f"/?{query}")
    assert (status, query.removeprefix("token=").encode() in page) == (200, False)
    cookie, *flags = headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Strict"} <= set(flags)
    assert get(bare, "/episodes/1", Cookie=cookie)[0] == 200


def test_a_video_has_a_frame_a_step_and_comes_in_ranges(url, dataset):
    status, whole, headers = get(url, "/videos/2-1-gripperPOV.mp4")
    assert (status, headers["Accept-Ranges"]) == (200, "bytes")
    with av.open(io.BytesIO(whole)) as video:
        assert video.streams.video[0].frames == rollbook.Store(dataset).episode(2, ()).rows
    for asked, part in (("10-19", whole[10:20]), ("-5", whole[-5:]), ("100-", whole[100:])):
        assert get(url, "/videos/2-1-gripperPOV.mp4", Range=f"bytes={asked}")[:2] == (206, part)
    assert get(url, "/videos/2-1-gripperPOV.mp4", Range="bytes=99999999-")[0] == 416


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("[::1]:1", 200),
        ("127.0.0.1", 200),
        ("example.invalid", 403),
        ("localhost.example.invalid:80", 403),
        ("", 403),
    ],
)
def test_only_this_machines_names_are_answered_on_any_port(url, host, status):
    assert get(url, "/", Host=host)[0] == status


@pytest.mark.parametrize(
    "path",
    [
        "/.zattrs",
        "/data/action/0/0",
        "/episodes/3",
        "/videos/0-2-x.mp4",
        "/../episodes.zarr/.zattrs",
    ],
)
def test_no_file_of_a_dataset_is_served(url, path):
    assert get(url, path)[0] == 404
    assert get(url, "/", "POST")[0] == 405


def test_a_projects_reports_are_served_and_nothing_beside_them(tmp_path):
    (tmp_path / "reports/pages").mkdir(parents=True)
    for name in ("reports/index.html", "reports/pages/index.html", "reports/.hidden", "secret.txt"):
        (tmp_path / name).write_text(name)
    (tmp_path / "reports/link.txt").symlink_to(tmp_path / "secret.txt")
    with viewer(tmp_path) as url:
        assert get(url, "/")[1] == b"reports/index.html"
        assert get(url, "/pages/", Range="bytes=8-12")[:2] == (206, b"pages")
        for path in (
            "/../secret.txt",
            "/%2e%2e/secret.txt",
            "/link.txt",
            "/.hidden",
            f"/{tmp_path}/secret.txt",
            "/a%00",
        ):
            assert get(url, path)[0] == 404, path


def test_damaged_frames_are_said_to_be_so_and_every_episode_is_listed(dataset_copy):
    (dataset_copy / "final/corner4/0/0/0/0").write_bytes(b"no chunk")
    array(dataset_copy, "data/action")[-2, 1] = 7
    with viewer(dataset_copy) as url:
        status, text, _ = get(url, "/videos/0-0-corner4.mp4")
        assert (status, b"is damaged" in text) == (422, True)
        rows = list(csv.DictReader(io.StringIO(get(url, "/episodes.csv")[1].decode())))
        assert ["action_range" in row["findings"] for row in rows] == [False, False, True]
        status, text, _ = post(url, "/entry", {"episodes": [1]})
        assert (status, b"is damaged (digests, structure)" in text) == (422, True)


def test_what_cannot_be_shown_is_refused_with_its_cause(dataset, tmp_path):
    with pytest.raises(rollbook.UsageError, match="is not a dataset"):
        rollbook.view(tmp_path)
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(rollbook.UsageError, match="another with --port"),
    ):
        rollbook.view(dataset, taken.getsockname()[1])


def test_only_a_well_formed_request_of_its_own_page_marks_an_episode(url):
    mark = {"episode": 1, "mark": "bad"}
    assert post(url, "/marks", mark, **{"Content-Type": "text/plain"})[0] == 405
    assert post(url, "/marks", mark, Authorization="")[0] == 403
    assert post(url, "/marks", mark | {"episode": -1})[0] == 404
    assert post(url, "/marks", mark | {"episode": "1"})[0] == 400
    assert post(url, "/marks", mark | {"mark": "awful"})[0] == 422
    assert json.loads(get(url, "/marks")[1]) == {}
    assert list(json.loads(post(url, "/marks", mark)[1]).values()) == [["bad", ""]]
    rows = list(csv.DictReader(io.StringIO(get(url, "/episodes.csv")[1].decode())))
    assert [row["mark"] for row in rows] == ["", "bad", ""]
    assert all(float(row["path_length"]) > 0 for row in rows)
