"""Publishing sends what has changed, leaves others' files alone, and is never half done."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import DatasetCard, ModelCard

import rollbook
from rollbook.data.remote.address import address_of
from rollbook.data.remote.fetching import fetched
from rollbook.data.remote.publishing import publish_files
from tests.folders import array, contents

ARM, RECORD = "hf://datasets/lab/arm", "rollbook-published.json"


@pytest.fixture(params=["hub", "bucket", "folder"])
def place(request, tmp_path):
    """A URL, a function that gives the files there, and one that puts somebody else's there."""
    if request.param == "hub":
        hub = request.getfixturevalue("hub")
        publish(f"{ARM}/other", {})
        arm = hub.repositories["datasets/lab/arm"]
        arm.commit({})
        return ARM, arm.files, lambda name, data: arm.commit(arm.files() | {name: data})
    if request.param == "bucket":
        bucket = request.getfixturevalue("bucket")
        return bucket.url, bucket.files, lambda name, data: bucket.put_object(Key=name, Body=data)
    (folder := tmp_path / "a place").mkdir()
    return folder.as_uri(), lambda: contents(folder), lambda n, d: (folder / n).write_bytes(d)


def publish(url, files, **options):
    Path("local").mkdir(exist_ok=True)
    for name, data in files.items():
        Path("local", name).write_bytes(data)
    local = {name: Path("local", name) for name in files}
    return publish_files(address_of(url), local, "The card", **options)


def test_only_changes_are_sent_and_only_its_own_files_deleted(place):
    url, there, put = place
    put("theirs", b"keep")
    assert publish(url, {"a": b"1", "b": b"2", "c": b"3"}).sent == ["README.md", "a", "b", "c"]
    before = there()
    assert publish(url, {"a": b"1", "b": b"2", "c": b"3"})[:3] == ([], [], 0)
    assert there() == before
    assert publish(url, {"a": b"1", "b": b"4"})[:3] == (["b"], ["c"], 1)
    wanted = {"a": b"1", "b": b"4", "theirs": b"keep", "README.md": b"The card"}
    assert there() == wanted | {RECORD: there()[RECORD]}


def test_another_persons_file_is_replaced_only_if_forced_and_their_readme_never(place):
    url, there, put = place
    put("a", b"theirs"), put("README.md", b"Theirs")
    with pytest.raises(rollbook.UsageError, match=r"did not publish, such as a; .* --force"):
        publish(url, {"a": b"1", "b": b"2"})
    assert there() == {"a": b"theirs", "README.md": b"Theirs"}
    publish(url, {"a": b"1"}, force=True)
    assert there().items() >= {("a", b"1"), ("README.md", b"Theirs")}
    assert there()["rollbook-card.md"] == b"The card"


def test_what_somebody_has_edited_since_is_theirs(place):
    url, there, put = place
    publish(url, {"a": b"1", "b": b"2", "c": b"3"})
    put("README.md", b"Edited"), put("b", b"x"), put("c", b"y")
    with pytest.raises(rollbook.UsageError, match="such as b"):
        publish(url, {"a": b"1", "b": b"2"})
    publish(url, {"a": b"4"})
    wanted = {"a": b"4", "b": b"x", "c": b"y", "README.md": b"Edited"}
    assert there().items() >= wanted.items()


@pytest.mark.parametrize("call", ["put_file", "cp_file"])
def test_an_interrupted_publication_is_never_read_as_whole_and_goes_on(bucket, monkeypatch, call):
    from s3fs import S3FileSystem

    async def drop_at_b(self, source, target, **options):
        if target.endswith("/b") or (call == "put_file" and source.endswith("/b")):
            raise ConnectionResetError
        return await real(self, source, target, **options)

    async def note_upload(self, source, target, **options):
        uploads.append(Path(source).name)
        return await put(self, source, target, **options)

    url, new, uploads = f"{bucket.url}/arm", {"a": b"3", "b": b"4"}, []
    real, put = getattr(S3FileSystem, f"_{call}"), S3FileSystem._put_file
    publish(url, {"a": b"1", "b": b"2"})
    with monkeypatch.context() as patch:
        patch.setattr(S3FileSystem, f"_{call}", drop_at_b)
        with pytest.raises(rollbook.RollbookError, match="the connection failed"):
            publish(url, new)
    if call == "put_file":
        assert contents(fetched(url)).items() >= {("a", b"1"), ("b", b"2")}
    else:
        with pytest.raises(rollbook.DataError, match="is being published, or that was interrupted"):
            fetched(url)
    monkeypatch.setattr(S3FileSystem, "_put_file", note_upload)
    publish(url, new)
    assert "a" not in uploads
    assert ("b" in uploads) == (call == "put_file")
    assert contents(fetched(url)).items() >= new.items()
    assert len(bucket.files()) == 4


def test_a_lerobot_dataset_is_private_and_has_its_card_and_its_tag(exports, hub):
    hub.refuses_commits = 400
    with pytest.raises(rollbook.RollbookError, match="status 400"):
        rollbook.publish(exports["lerobot"], ARM)
    arm, uploads = hub.repositories["datasets/lab/arm"], list(hub.uploads)
    assert list(arm.files()) == [".gitattributes"]
    hub.refuses_commits = 0
    done = rollbook.publish(exports["lerobot"], ARM, license="CC-BY-4.0")
    assert hub.uploads == uploads != []
    assert arm.is_private
    assert arm.tags == {"v3.0": done["revision"]}
    assert arm.files("v3.0").items() >= contents(exports["lerobot"]).items()
    card = DatasetCard(arm.files()["README.md"].decode())
    assert (card.data.license, card.data.tags) == ("cc-by-4.0", ["LeRobot", "rollbook"])
    for words in ("| Episodes | 3 |", "| action |", "| collect |", 'LeRobotDataset("lab/arm")'):
        assert words in card.text
    assert rollbook.validate(f"{ARM}@v3.0").ok
    later = rollbook.publish(exports["lerobot"], ARM, license="mit", public=True)
    assert later["sent"] == ["README.md"]
    assert arm.tags == {"v3.0": later["revision"]} != {"v3.0": done["revision"]}
    assert arm.is_private


def test_a_checkpoint_plays_and_is_fine_tuned_from_its_url(checkpoint, episodes, hub):
    rollbook.publish(checkpoint, "hf://lab/press", public=True)
    press = hub.repositories["lab/press"]
    assert not press.is_private
    assert 'load_policy("hf://lab/press")' in ModelCard(press.files()["README.md"].decode()).text
    config = rollbook.EvaluateConfig(episodes=1)
    remote, local = (rollbook.evaluate(each, config) for each in ("hf://lab/press", checkpoint))
    assert remote["tasks"] == local["tasks"]
    small = rollbook.BcConfig(steps=1, width=64, depth=1)
    tuned = rollbook.train_bc([episodes], "tuned", small, init="hf://lab/press")
    assert "hf://lab/press" in [each.params.get("url") for each in tuned.lineage.values()]


def test_a_store_comes_back_whole_and_a_faulty_one_is_not_sent(dataset_copy, tmp_path):
    url = (tmp_path / "public").as_uri()
    rollbook.publish(dataset_copy, url)
    assert rollbook.validate(url).ok
    before = contents(tmp_path / "public")
    array(dataset_copy, "data/action")[3] = np.nan
    with pytest.raises(rollbook.RollbookError):
        rollbook.publish(dataset_copy, url)
    assert contents(tmp_path / "public") == before


def test_hidden_files_stay_here_and_names_stay_text(exports, tmp_path):
    folder = shutil.copytree(
        exports["lerobot"], "mine", ignore=shutil.ignore_patterns("manifest-*")
    )
    Path(folder, ".env").write_text("TOKEN=1")
    rollbook.publish(folder, (target := tmp_path / "<b>[a](b)|").as_uri())
    assert not (target / ".env").exists()
    assert r"# \<b\>\[a\](b)\|" in (target / "README.md").read_text()


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("elsewhere", {}, "publish to hf://"),
        ("https://127.0.0.1:1/a", {}, "publish to hf://"),
        ("s3://bucket/a", {"public": True}, "`public` is for the Hub"),
        (ARM, {"license": "a\nb"}, "a licence goes by a name"),
        (ARM, {}, "access is refused; log in"),
    ],
)
def test_what_cannot_be_published_is_refused(episodes, hub, monkeypatch, url, options, words):
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(rollbook.UsageError, match=words):
        rollbook.publish(episodes, url, **options)
    assert not hub.repositories
