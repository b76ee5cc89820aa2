import pytest

from .control_plane import ControlPlane
from .kubelet import Kubelet
from .processes import Process, free_ports, wait_for


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")).running() as running:
        yield running


@pytest.fixture
def api(control_plane):
    """The control plane, with no workload in it."""
    yield control_plane
    control_plane.clear()


@pytest.fixture
def bucket_options(api, tmp_path, monkeypatch):
    """Starts an S3 server, puts its credentials in the pods' Secret, and gives them for s3fs."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    [port] = free_ports(1)
    endpoint, log = f"http://127.0.0.1:{port}", tmp_path / "s3.log"
    with Process(["moto_server", "--host=127.0.0.1", f"--port={port}"], log):
        api.kubectl(
            *("create", "secret", "generic", "gpulda-bucket"),
            "--from-literal=AWS_ACCESS_KEY_ID=test",
            "--from-literal=AWS_SECRET_ACCESS_KEY=test",
            "--from-literal=AWS_EC2_METADATA_DISABLED=true",
            f"--from-literal=AWS_ENDPOINT_URL={endpoint}",
        )
        wait_for(lambda: "Running on" in log.read_text(), "the S3 server")
        yield {
            "key": "test",
            "secret": "test",
            "endpoint_url": endpoint,
            "skip_instance_cache": True,
        }


@pytest.fixture
def kubelet(api, bucket_options, tmp_path):
    kubelet = Kubelet(api, tmp_path)
    yield kubelet
    kubelet.stop()
