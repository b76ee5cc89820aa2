"""etcd, kube-apiserver, the controller manager and the Dask operator, all on loopback."""

import contextlib
import json
import secrets

from .processes import ROOT, Process, free_ports, run, wait_for

NAMESPACE = "gpulda"
CONTROLLERS = "deployment,replicaset,job,serviceaccount,garbagecollector"


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"

    def kubectl(self, *arguments, **options):
        own = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}")
        return run("kubectl", *own, *arguments, **options)

    def get(self, kinds, selector=""):
        """The objects that are not being deleted."""
        listed = self.kubectl("get", kinds, "--selector", selector, "--output=json")
        items = json.loads(listed.stdout)["items"]
        return [item for item in items if "deletionTimestamp" not in item["metadata"]]

    def apply(self, overlay):
        """Applies a kustomization, and returns its pods once the operator has made them all."""
        self.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", overlay)
        [job], [cluster] = self.get("daskjobs"), self.get("daskclusters", "!dask.org/cluster-name")
        specs = (job["spec"]["cluster"]["spec"], cluster["spec"])
        count = 1 + sum(1 + spec["worker"]["replicas"] for spec in specs)
        wait_for(lambda: len(self.get("pods")) == count, f"{count} pods; see {self.folder}")
        return self.get("pods")

    def clear(self):
        """Deletes the workloads. What they own is left to the garbage collector, as for a user."""
        self.kubectl("delete", "daskjobs,daskclusters,cronjobs,jobs,secrets", "--all")
        owned = "daskworkergroups,deployments,replicasets,pods,services"
        wait_for(lambda: not self.get(owned), "the garbage collector")

    @contextlib.contextmanager
    def running(self):
        with contextlib.ExitStack() as stack:

            def start(*command):
                log = self.folder / f"{command[0]}.log"
                env = {"KUBECONFIG": str(self.kubeconfig)}
                return stack.enter_context(Process(command, log, env))

            self._start_api(start)
            [crds] = (ROOT / ".tools/python").glob("lib/*/site-packages/dask_kubernetes/**/crds")
            self.kubectl("create", "--filename", crds)
            wait_for(lambda: self._answers("get", "daskjobs,daskclusters,daskworkergroups"), "CRDs")
            start(
                "kube-controller-manager",
                f"--kubeconfig={self.kubeconfig}",
                f"--controllers={CONTROLLERS}",
                "--leader-elect=false",
                "--secure-port=0",
            )
            # Kubernetes admits no pod before its namespace has a default service account.
            self.kubectl("create", "namespace", NAMESPACE)
            wait_for(lambda: self.get("serviceaccounts"), "the controller manager")
            start("kopf", "run", "-m", "dask_kubernetes.operator.controller", "--standalone", "-A")
            yield self

    def _answers(self, *arguments):
        return self.kubectl(*arguments, check=False).returncode == 0

    def _start_api(self, start):
        api, etcd, peer = free_ports(3)
        token = secrets.token_hex()
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        run("openssl", "genrsa", "-out", self.folder / "accounts.key", "2048")
        start(
            "etcd",
            f"--listen-client-urls=http://127.0.0.1:{etcd}",
            f"--advertise-client-urls=http://127.0.0.1:{etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{peer}",
            f"--initial-advertise-peer-urls=http://127.0.0.1:{peer}",
            f"--initial-cluster=default=http://127.0.0.1:{peer}",
        )
        start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={api}",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=gpulda-tests",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.0.0.0/24",
        )
        authority = str(self.folder / "apiserver.crt")
        server = {"server": f"https://127.0.0.1:{api}", "certificate-authority": authority}
        context = {"cluster": "test", "user": "test", "namespace": NAMESPACE}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
        }
        self.kubeconfig.write_text(json.dumps(config))
        wait_for(lambda: self._answers("get", "--raw=/readyz"), f"the API; see {self.folder}")
