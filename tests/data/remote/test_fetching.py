"""A URL serves wherever a dataset's path does."""

import json
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import rollbook
from rollbook.cli.app import app
from rollbook.data.remote.fetching import fetched
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from tests.data.remote.servers import Repository
from tests.folders import contents
from tests.pipeline.running import run

DATA = np.random.default_rng(0).bytes(300_000)


def on_hub(hub, files, name="datasets/lab/arm", is_private=False):
    repository = hub.repositories.setdefault(name, Repository(is_private))
    return repository.commit(files)


def actions(path):
    return np.concatenate([episode.action for episode in rollbook.open_dataset(path).episodes()])


def test_each_service_gives_the_same_files(exports, web, hub, bucket):
    files = contents(exports["lerobot"]) | {"notes/a b#c?d%20é.txt": b"odd", "empty": b""}
    on_hub(hub, {f"day 1/{name}": data for name, data in files.items()} | {"day 10": b"other"})
    bucket.put_object(Key="day 10", Body=b"other")
    for name, data in files.items():
        bucket.put_object(Key=f"day 1/{name}", Body=data)
        (file := web.folder / "day 1" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    for root in ("hf://datasets/lab/arm", bucket.url, web.url, web.folder.as_uri()):
        assert contents(fetched(f"{root}/day 1/")) == files, root
        assert fetched(Path(f"{root}/day 1/meta/info.json")).read_bytes() == files["meta/info.json"]
        assert np.array_equal(actions(f"{root}/day 1"), actions(exports["lerobot"]))


def test_inspect_fetches_no_video_and_says_the_same(exports, hub):
    commit = on_hub(hub, files := contents(exports["lerobot"]))
    size = sum(map(len, files.values()))
    remote, local = map(rollbook.inspect, ("hf://datasets/lab/arm", exports["lerobot"]))
    assert hub.sent
    assert not [path for path, *_ in hub.sent if path.endswith(".mp4")]
    assert (remote.pop("url"), remote.pop("revision")) == ("hf://datasets/lab/arm", commit)
    assert remote == local | {
        "path": "hf://datasets/lab/arm",
        "name": remote["name"],
        "bytes": size,
    }
    assert rollbook.validate("hf://datasets/lab/arm").ok
    assert sorted(path for path, *_ in hub.sent) == sorted(files)


def test_only_what_is_new_is_fetched_and_earlier_revisions_stay(hub):
    first = on_hub(hub, {"a": b"1", "b": b"2", "gone": b"3"})
    earlier = fetched("hf://datasets/lab/arm")
    hub.sent.clear()
    on_hub(hub, {"a": b"1", "b": b"4", "c": b"5"})
    assert contents(fetched("hf://datasets/lab/arm")) == {"a": b"1", "b": b"4", "c": b"5"}
    assert fetched(f"hf://datasets/lab/arm@{first}") == earlier
    assert contents(earlier) == {"a": b"1", "b": b"2", "gone": b"3"}
    assert sorted(path for path, *_ in hub.sent) == ["b", "c"]


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_dropped_connection_is_an_error_and_the_download_goes_on(web, takes_ranges):
    (web.folder / "demos.hdf5").write_bytes(DATA)
    web.takes_ranges, web.cuts["demos.hdf5"] = takes_ranges, 200_000
    with pytest.raises(rollbook.RollbookError, match="the connection failed"):
        fetched(f"{web.url}/demos.hdf5")
    kept = next(Path("cache").rglob("*.part")).stat().st_size
    assert fetched(f"{web.url}/demos.hdf5").read_bytes() == DATA
    assert web.sent[-1][1] == (kept if takes_ranges else 0)


@pytest.mark.parametrize("service", ["web", "hub", "bucket"])
def test_a_download_goes_on_from_the_bytes_that_a_killed_one_left(service, request):
    server = request.getfixturevalue(service)
    if service == "web":
        (server.folder / "a.mp4").write_bytes(DATA)
    elif service == "hub":
        on_hub(server, {"a.mp4": DATA})
    else:
        server.put_object(Key="a.mp4", Body=DATA)
    url = f"{'hf://datasets/lab/arm' if service == 'hub' else server.url}/a.mp4"
    (blob := fetched(url).resolve()).unlink()
    blob.with_suffix(".part").write_bytes(DATA[:1000])
    assert fetched(url).read_bytes() == DATA
    if service != "bucket":
        assert server.sent[-1] == ("a.mp4", 1000, len(DATA) - 1000)
    if service != "web":  # which knows no checksum
        blob.unlink()
        blob.with_suffix(".part").write_bytes(bytes(1000))
        with pytest.raises(rollbook.DataError, match="another size or checksum"):
            fetched(url)
        assert fetched(url).read_bytes() == DATA


def test_a_file_that_changes_during_the_download_is_not_kept(web):
    def change_both(path, data):
        (web.folder / "set/b").write_bytes(b"new")
        return data

    (web.folder / "set").mkdir()
    (web.folder / "set/a").write_bytes(b"same")
    (web.folder / "set/b").write_bytes(b"old")
    web.alter = change_both
    with pytest.raises(rollbook.DataError, match=r"changed while it was fetched \(b\)"):
        fetched(f"{web.url}/set")
    web.sent.clear()
    assert contents(fetched(f"{web.url}/set")) == {"a": b"same", "b": b"new"}
    assert [path for path, *_ in web.sent] == ["set/b"]


def test_the_last_copy_serves_offline_but_not_for_a_deleted_dataset(web, hub, capsys):
    (web.folder / "a").write_bytes(b"1")
    on_hub(hub, {"a": b"1"})
    copies = {url: fetched(url) for url in (f"{web.url}/a", "hf://datasets/lab/arm")}
    (web.folder / "a").unlink()
    with pytest.raises(rollbook.UsageError, match="does not exist"):
        fetched(f"{web.url}/a")
    web.stop(), hub.stop()
    assert {url: fetched(url) for url in copies} == copies
    assert capsys.readouterr().err.count("cannot be reached") == 2
    with pytest.raises(rollbook.RollbookError, match="the connection failed"):
        fetched(f"{web.url}/b")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("hf://datasets/lab/none", "does not exist, or is private"),
        ("hf://datasets/lab/private", "does not exist, or is private: then log in"),
        ("hf://datasets/lab/arm@v9", "no such revision"),
        ("hf://datasets/lab/arm/none/here", "does not exist"),
        ("hf://datasets/lab/escapes", "a file that no folder can hold"),
        ("hf://datasets/lab", "is hf://datasets/ORG/NAME"),
        ("{bucket}/none", "does not exist"),
        ("{bucket}-none/a", "does not exist"),
        ("s3://key:hunter2@bucket/a", "takes no credentials"),
        ("http://me:hunter2@{host}/a?token=hunter2", "/a: access is refused"),
        ("http://me:right@{host}/none?token=hunter2", "does not exist"),
        ("http://me:hunter2@[/a", "no valid host"),
    ],
)
def test_a_wrong_address_is_named_without_its_password(url, words, web, hub, bucket, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    on_hub(hub, {"a": b""})
    on_hub(hub, {"a": b""}, "datasets/lab/private", is_private=True)
    on_hub(hub, {"../../a": b""}, "datasets/lab/escapes")
    web.login = "me:right"
    with pytest.raises(rollbook.RollbookError, match=words) as caught:
        rollbook.open_dataset(url.format(bucket=bucket.url, host=web.url.removeprefix("http://")))
    assert "hunter2" not in str(caught.value)


def test_a_commands_error_names_the_url_and_not_its_copy(web):
    (web.folder / "my notes.txt").write_text("no dataset")
    call = [sys.executable, "-m", "rollbook", "inspect", f"{web.url}/my notes.txt"]
    error = subprocess.run(call, capture_output=True, text=True).stderr.splitlines()[-1]
    assert error.startswith(f"error: {web.url}/my notes.txt ")


def test_a_dataset_that_will_not_fit_is_not_begun(hub, monkeypatch):
    on_hub(hub, {"a": DATA})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("usage", "free")(1000))
    with pytest.raises(rollbook.RollbookError, match=r"needs 300.* more.*XDG_CACHE_HOME"):
        fetched("hf://datasets/lab/arm")
    assert not hub.sent


@pytest.mark.slow
def test_commands_take_a_url_and_keep_its_credentials_to_themselves(episodes, web):
    shutil.make_archive(web.folder / "press.zarr", "zip", episodes)
    web.login = "me:hunter2"
    url = web.url.replace("//", "//me:hunter2@") + "/press.zarr.zip?signature=hunter2"
    for command in (
        "inspect URL",
        "inspect URL --json",
        "validate URL --out checked",
        "export URL --format hdf5 --out exported",
        "derive URL --out derived",
        "render URL --out rendered --size 16 --workers 1",
        "repair URL --out repaired",
        "report URL --out page",
        "train bc URL --out agent --steps 2",
        "lineage derived",
    ):
        result = CliRunner().invoke(app, [url if w == "URL" else w for w in command.split()])
        assert result.exit_code == 0, (command, result.output, result.exception)
        assert "hunter2" not in result.output, command
    assert f"{web.url}/press.zarr.zip" in result.output
    assert not [n for n, data in contents(Path()).items() if b"hunter2" in n.encode() + data]


def test_a_project_pins_its_source_and_follows_it(exports, hub):
    files = contents(exports["lerobot"])
    first = on_hub(hub, files)
    rollbook.init_project(".", force=True)
    Path("params.yaml").write_text("sources: {arm: 'hf://datasets/lab/arm'}\nexport: {formats: []}")
    looking = Plan(load_params(), downloads=False)
    assert not hub.sent
    plan = run()
    assert looking.jobs.keys() == plan.jobs.keys()
    checked = next(iter(plan.jobs))
    (origin,) = rollbook.read_manifest(checked).lineage.values()
    assert origin.params == {"url": "hf://datasets/lab/arm", "revision": first}
    second = on_hub(hub, files | {"README.md": b"Arm", ".gitattributes": b""})
    assert run().jobs[checked].artifact.key != plan.jobs[checked].artifact.key
    (origin,) = rollbook.read_manifest(checked).lineage.values()
    assert origin.params["revision"] == second


@pytest.mark.slow
def test_a_project_with_a_remote_source_runs_offline_and_leaks_nothing(exports, web):
    def command(*words):
        call = [sys.executable, "-m", "rollbook", *words]
        result = subprocess.run(call, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert "hunter2" not in result.stdout + result.stderr
        return result.stdout

    shutil.copytree(exports["lerobot"], web.folder / "arm")
    web.login = "me:hunter2"
    rollbook.init_project(".", force=True)
    sources = f"sources: {{arm: '{web.url.replace('//', '//me:hunter2@')}/arm'}}\n"
    Path("params.yaml").write_text(sources + "export: {formats: []}")
    command("status"), command("run", "-n")
    assert not web.sent
    command("run")
    assert len(web.sent) == len(contents(web.folder))
    web.stop()
    Path("params.yaml").write_text(sources + "export: {formats: [zarr]}")
    assert any("zarr" in each for each in json.loads(command("run", "--json"))["built"])
    assert [n for n, data in contents(Path()).items() if b"hunter2" in data] == ["params.yaml"]
    assert any(f"{web.url}/arm".encode() in page for page in contents(Path("reports")).values())
