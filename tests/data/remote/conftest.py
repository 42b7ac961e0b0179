import os
import uuid

import pytest

from tests.data.remote.servers import TOKEN, Hub, Web, serving


@pytest.fixture(autouse=True)
def _on_a_machine_of_its_own(tmp_path, monkeypatch):
    """No cache, login or proxy of the user's is used, and no cloud is asked who we are."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "HF_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    settings = {
        "XDG_CACHE_HOME": tmp_path / "cache",
        "ROLLBOOK_FETCHED": "{}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
        "AWS_MAX_ATTEMPTS": "1",
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "NETRC"), os.devnull),
        **dict.fromkeys(("HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY"), "1"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def web(tmp_path):
    (folder := tmp_path / "served").mkdir()
    with serving(Web, folder=folder, login="", takes_ranges=True) as server:
        yield server


@pytest.fixture
def hub(monkeypatch):
    from huggingface_hub import constants

    with serving(Hub, repositories={}, objects={}, uploads=[], refuses_commits=0) as server:
        settings = {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_OFFLINE": False,
            "HF_TOKEN_PATH": os.devnull,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield server


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """An empty bucket on an S3 server."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-lab")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret-of-the-lab")
    made = boto3.Session().resource("s3", "us-east-1").create_bucket(Bucket=uuid.uuid4().hex)
    made.url = f"s3://{made.name}"
    made.files = lambda: {each.key: each.get()["Body"].read() for each in made.objects.all()}
    return made
