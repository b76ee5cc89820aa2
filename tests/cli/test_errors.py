"""Bad input ends in one line that names the cause, the documented exit code, and no output."""

import json
import shutil
import socket

import pytest

from dask_gpulda import LDA
from dask_gpulda.base.devices import gpu_problem
from tests.cli.conftest import QUICK, command, contents


def error_of(*arguments, code):
    result = command(*arguments, "--quiet", code=code)
    [line] = result.stderr.splitlines()
    assert " error: " in line
    return line


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--text-column=body", "'body'"),
        ("--format=docx", "--format"),
        ("--encoding=klingon", "--encoding"),
        ("--min-df=1.5", "--min-df"),
        ("--max-df=many", "--max-df"),
        ("--min-df=1000", "min_df"),
        ("--stop-words=klingon", "--stop-words"),
        ("--stop-words=xx", "'xx'"),
        ("--token-pattern=(", "token_pattern"),
        ("--tokenizer=no_such_module:cut", "no_such_module"),
        ("--tokenizer=math:pi", "not a function"),
        ("--seed-words=rocket", "0=space,nasa"),
        ("--seed-words=10=rocket", "from 0 to 9"),
        ("--topics=100000", "32,768"),
        ("--method=magic", "gibbs-strict"),
        ("--schedule=magic", "allreduce"),
        ("--doc-topic-prior=nan", "positive"),
        ("--memory-limit=lots", "'lots'"),
        ("--checkpoint-every=often", "'often'"),
        ("--worker-timeout=soon", "--worker-timeout"),
        ("--metrics-address=here", "--metrics-address"),
        ("--storage-option=anon", "KEY=VALUE"),
    ],
)
def test_a_bad_flag_is_named(table, tmp_path, option, cause):
    assert cause in error_of("fit", table, "--out", tmp_path / "model", option, *QUICK, code=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "does not exist"), (b"", "empty"), (b"%PDF-1.7\n", "PDF"), (b"1 2\n3\n", "vocabulary")],
)
def test_a_bad_file_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "corpus.txt").write_bytes(content)
    run = ("fit", tmp_path / "corpus.txt", "--out", tmp_path / "model", *QUICK)
    assert cause in error_of(*run, code=2)
    assert not (tmp_path / "model").exists()


def test_an_output_that_cannot_be_written_is_refused_before_any_work(table, tmp_path):
    (tmp_path / "file").touch()
    result = command("fit", table, "--out", tmp_path / "file", *QUICK, code=5)
    assert "cannot be written" in result.stderr
    assert "Reading" not in result.stderr


def test_a_missing_or_damaged_model_is_named(model, table, tmp_path):
    assert "no model" in error_of("topics", tmp_path, code=5)
    damaged = shutil.copytree(model, tmp_path / "damaged")
    next(damaged.glob("words.*")).write_text("[]")
    assert "damaged" in error_of("topics", damaged, code=5)
    before = contents(damaged)
    assert "damaged" in error_of("fit", table, "--out", damaged, *QUICK, code=5)
    assert contents(damaged) == before
    command("fit", table, "--out", damaged, "--overwrite", *QUICK)
    command("topics", damaged)


def test_another_programs_folder_is_not_overwritten(table, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    result = command("fit", table, "--out", tmp_path, "--overwrite", *QUICK, code=5)
    assert "Reading" not in result.stderr
    assert (tmp_path / "manifest.json").read_text() == '{"name": "my web app"}'


def test_a_missing_gpu_is_explained(table, tmp_path):
    if gpu_problem() is None:
        pytest.skip("this machine has a GPU")
    assert gpu_problem() in error_of("fit", table, "--out", tmp_path, "--device=cuda", code=3)


def test_a_scheduler_that_does_not_answer_is_named(table, tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        run = ("fit", table, "--out", tmp_path, "--scheduler", address, "--worker-timeout=0.3s")
        assert address in error_of(*run, code=4)


def test_a_metrics_port_that_is_taken_is_named(table, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = ("fit", table, "--out", tmp_path, "--metrics-address", taken.getsockname()[1])
        assert "in use" in error_of(*run, code=2)


@pytest.mark.parametrize(
    ("raised", "code"), [(ZeroDivisionError, 1), (MemoryError, 3), (KeyboardInterrupt, 130)]
)
def test_a_traceback_is_shown_only_on_request(model, monkeypatch, raised, code):
    def fail(*arguments, **options):
        raise raised

    monkeypatch.setattr(LDA, "load", fail)
    line = json.loads(command("topics", model, "--log-format=json", code=code).stderr)
    assert line["code"] == code
    assert "traceback" not in line
    assert "Traceback" in command("topics", model, "--debug", code=code).stderr
