"""A password in a URL reaches no log line, message or saved file."""

import logging

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from dask_gpulda import LDA
from tests.cli.conftest import QUICK, command


class Vault(MemoryFileSystem):
    """A store that, like s3fs, takes the login for a part of every path."""

    protocol = "vault"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("vault://"))

    def unstrip_protocol(self, name):
        return f"vault://{name.lstrip('/')}"


@pytest.fixture
def store(tmp_path):
    fsspec.register_implementation("vault", Vault)
    return f"vault://ann:placeholder@store/{tmp_path.name}"


@pytest.mark.parametrize("log_format", ["plain", "json"])
def test_a_job_on_urls_logs_and_saves_no_password(table, store, log_format):
    corpus, model = f"{store}/corpus.csv", f"{store}/model"
    fs, folder = fsspec.url_to_fs(model)
    fs.pipe_file(corpus, table.read_bytes())
    fit = ("fit", corpus, "--out", model, "--checkpoint-dir", f"{store}/checkpoints", *QUICK)
    report = ("report", model, "--out", f"{store}/report.html")
    runs = [
        (fit, 0),
        (fit, 0),
        ((*fit, "--seed=1"), 5),
        (("update", model, corpus, "--out", model), 0),
        (("transform", model, corpus, "--out", f"{store}/shares.csv", "--device=cpu"), 0),
        (report, 0),
        (report, 5),
        (("topics", f"{store}/absent"), 5),
        (("fit", f"{store}/absent.csv", "--out", f"{store}/other"), 2),
    ]
    for arguments, code in runs:
        said = command(*arguments, "--debug", f"--log-format={log_format}", code=code).output
        assert "vault://" in said
        assert "placeholder" not in said
    assert not any(b"placeholder" in fs.cat_file(path) for path in fs.find(folder))


def test_another_librarys_log_and_error_lose_the_password(model, store, monkeypatch):
    def fail(*arguments, **options):
        logging.getLogger("a_store").warning("retrying %s", store)
        raise RuntimeError(f"gave up on {store}")

    monkeypatch.setattr(LDA, "load", fail)
    said = command("topics", model, "--debug", code=1).stderr
    assert "retrying vault://store/" in said
    assert "RuntimeError: gave up on vault://store/" in said
    assert "placeholder" not in said


def test_a_usage_error_does_not_quote_the_password(model):
    said = command("topics", model, "s3://ann:placeholder@store", code=2).stderr
    assert "s3://store" in said
    assert "placeholder" not in said
