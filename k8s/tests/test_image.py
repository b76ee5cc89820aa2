"""What can be checked of the images without a container engine."""

import re

import pytest

from .processes import K8S, ROOT, run


def test_the_dockerfile_passes_hadolint():
    assert run("hadolint", ROOT / "Dockerfile").stdout == ""


def test_the_image_looks_for_the_driver_where_gke_mounts_it():
    settings = dict(re.findall(r"(\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
    assert "/usr/local/nvidia/bin" in settings["PATH"].split(":")
    assert "/usr/local/nvidia/lib64" in settings["LD_LIBRARY_PATH"].split(":")


@pytest.mark.parametrize("cuda", ["cu12", "cu13"])
def test_the_pins_resolve_and_cover_every_package(cuda):
    pins = K8S / f"image/{cuda}.txt"
    resolved = run(K8S / "image/resolve", cuda, "--constraint", pins).stdout
    assert resolved == pins.read_text(), "the dependencies have changed: run 'make pins'"
    assert f"\ncudf-{cuda}==" in resolved
    assert f"\nnvidia-nccl-{cuda}==" in resolved
    assert not re.search(r"==[\d.]+(a|b|rc)\d", resolved), "a pre-release is pinned"


def test_the_images_in_the_overlays_have_the_version_of_the_package():
    version = run("dask-gpulda", "--version").stdout.split()[-1]
    for overlay in (K8S / "overlays").iterdir():
        tags = re.findall(r"image: .+:(.+)-\w+", run("kubectl", "kustomize", overlay).stdout)
        assert set(tags) == {version}
