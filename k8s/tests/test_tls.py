"""Under the TLS overlay's settings, only a holder of the certificate can reach the scheduler."""

import asyncio
import ssl

import pytest
from distributed.comm import connect

from .processes import K8S, run, wait_for


def identity(address, **options):
    """What the scheduler says of itself to a client that connects with these options."""

    async def ask():
        comm = await connect(address, timeout=2, **options)
        try:
            await comm.write({"op": "identity"})
            return await comm.read()
        finally:
            comm.abort()

    return asyncio.run(ask())


def context(trusting, holding=None):
    tls = ssl.create_default_context(cafile=trusting / "ca.crt")
    tls.check_hostname = False  # As in Dask.
    if holding:
        tls.load_cert_chain(holding / "tls.crt", holding / "tls.key")
    return tls


def test_a_client_without_the_certificate_is_turned_away(api, kubelet, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder in (ours, theirs):
        run(K8S / "overlays/tls/make-certificate", folder)
    api.kubectl("create", "secret", "generic", "gpulda-tls", f"--from-file={ours}")
    api.apply(K8S / "overlays/tls")
    [scheduler], [runner] = (kubelet.of("gpulda-train", c) for c in ("scheduler", "job-runner"))
    worker = kubelet.of("gpulda-train", "worker")[0]

    kubelet.start(scheduler)
    # There may be no GPU here, so a plain worker takes the pod's settings.
    kubelet.start(worker, [word for word in worker.container["command"][:6] if word != "cuda"])
    wait_for(lambda: scheduler.probe("readinessProbe"), "the scheduler")
    assert kubelet.start(runner, ["dask-gpulda", "doctor", "--device=cpu"]).wait(180) == 0
    assert "(tls://" in runner.log.read_text()

    address = f"{scheduler.address}:8786"
    assert identity(f"tls://{address}", ssl_context=context(ours, holding=ours))["n_workers"] == 1
    for stranger in (context(ours), context(ours, holding=theirs)):
        with pytest.raises(OSError):
            identity(f"tls://{address}", ssl_context=stranger)
    with pytest.raises(OSError):
        identity(f"tcp://{address}")
    for refusal in ("PEER_DID_NOT_RETURN_A_CERTIFICATE", "CERTIFICATE_VERIFY_FAILED"):
        wait_for(lambda refusal=refusal: refusal in scheduler.log.read_text(), refusal, 30)
