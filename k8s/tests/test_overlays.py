"""Every overlay is accepted by a real API server, and the real operator makes the right pods."""

import json
from collections import Counter

import pytest

from .processes import K8S, wait_for

OVERLAYS = sorted(folder.name for folder in (K8S / "overlays").iterdir())
#: The label that the operator's Helm chart gives its pod.
OPERATOR = {"app.kubernetes.io/name": "dask-kubernetes-operator"}


def labels(item):
    return item["metadata"].get("labels", {})


def admits(policies, source, target, port, namespace="gpulda"):
    """Whether a pod with the labels `source` may connect, by the rules of NetworkPolicy."""

    def selects(selector, given):
        return selector["matchLabels"].items() <= given.items()

    def is_source(peer):
        own = {"matchLabels": {"kubernetes.io/metadata.name": "gpulda"}}
        return selects(
            peer.get("namespaceSelector", own), {"kubernetes.io/metadata.name": namespace}
        ) and selects(peer.get("podSelector", {"matchLabels": {}}), source)

    applying = [p["spec"] for p in policies if selects(p["spec"]["podSelector"], target)]
    return not applying or any(
        any(map(is_source, rule["from"]))
        and ("ports" not in rule or port in [allowed["port"] for allowed in rule["ports"]])
        for policy in applying
        for rule in policy["ingress"]
    )


def check_pod(pod, gpus):
    spec = pod["spec"]
    [container] = spec["containers"]
    assert container["image"].endswith("-cu13" if gpus else "-cpu")
    assert not any("projected" in volume for volume in spec["volumes"]), "it has a token"
    assert "livenessProbe" in container
    for bound in ("requests", "limits"):
        assert {"cpu", "memory"} <= container["resources"][bound].keys()

    has_gpu = gpus and labels(pod).get("dask.org/component") == "worker"
    assert container["resources"]["limits"].get("nvidia.com/gpu") == ("1" if has_gpu else None)
    assert any(t["key"] == "nvidia.com/gpu" for t in spec["tolerations"]) == has_gpu
    assert (container["command"][:3] == ["dask", "cuda", "worker"]) == has_gpu
    assert any(mount["mountPath"] == "/dev/shm" for mount in container["volumeMounts"]) == has_gpu


def check_services(services, pods):
    assert len(services) == 2
    for service in services:
        assert service["spec"]["type"] == "ClusterIP"
        [pod] = [p for p in pods if service["spec"]["selector"].items() <= labels(p).items()]
        assert pod["metadata"]["name"].startswith(service["metadata"]["name"])


def check_policies(policies, pods):
    cluster = "dask.org/cluster-name"
    for target in map(labels, pods):
        for source in map(labels, pods):
            assert admits(policies, source, target, 8786) == (source[cluster] == target[cluster])
        assert admits(policies, target, target, 45678), "NCCL takes any free port"
        assert not admits(policies, {}, target, 8786)
        assert not admits(policies, target, target, 8786, namespace="monitoring")
        assert admits(policies, {}, target, 9464, namespace="monitoring")
        for port in (8786, 8787):
            is_scheduler = target.get("dask.org/component") == "scheduler"
            assert admits(policies, OPERATOR, target, port, "dask-operator") == is_scheduler
            assert not admits(policies, {}, target, port, "dask-operator")
            assert not admits(policies, OPERATOR, target, port, "another")


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_operator_makes_restricted_pods_and_private_services(api, overlay):
    api.apply(K8S / "overlays" / overlay)
    api.kubectl("create", "job", "tonight", "--from=cronjob/gpulda-refresh")
    wait_for(lambda: api.get("pods", "job-name=tonight"), "the refresh's pod")

    pods = api.get("pods")
    kinds = Counter(
        (labels(pod)["dask.org/cluster-name"], pod["spec"]["containers"][0]["name"]) for pod in pods
    )
    assert kinds == {
        ("gpulda-train", "runner"): 1,
        ("gpulda-train", "scheduler"): 1,
        ("gpulda-train", "worker"): 2,
        ("gpulda-interactive", "scheduler"): 1,
        ("gpulda-interactive", "worker"): 1,
        ("gpulda-interactive", "refresh"): 1,
    }
    for pod in pods:
        check_pod(pod, gpus=overlay != "cpu")
        has_certificate = any("secret" in volume for volume in pod["spec"]["volumes"])
        assert has_certificate == (overlay == "tls")
    check_services(api.get("services"), pods)
    check_policies(api.get("networkpolicies"), pods)


def test_the_namespace_refuses_a_pod_that_may_run_as_root(api):
    pod = api.apply(K8S / "overlays/cpu")[0]
    pod["metadata"] = {"name": "as-root"}
    del pod["spec"]["securityContext"]["runAsNonRoot"]
    refusal = api.kubectl("create", "--filename=-", stdin=json.dumps(pod), check=False)
    assert 'violates PodSecurity "restricted' in refusal.stderr
    assert refusal.returncode != 0


def test_the_documented_selector_applies_training_alone(api):
    selector = "app.kubernetes.io/component notin (interactive,refresh)"
    assert selector in (K8S.parent / "docs/kubernetes.md").read_text(encoding="utf-8")
    options = ("--selector", selector, "--dry-run=server", "--output=name")
    applied = api.kubectl("apply", "-k", K8S / "overlays/gpu", *options).stdout
    kinds = {name.split("/")[0].split(".")[0] for name in applied.split()}
    assert kinds == {"namespace", "configmap", "networkpolicy", "daskjob"}
