import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes under a name in the test's folder."""

    def save(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture(params=[None, 200], ids=["whole", "cut"])
def size(request):
    """Runs a test on one partition, and on partitions of a row or two."""
    return request.param
