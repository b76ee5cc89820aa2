"""Runs pods as local processes, from the command and environment that the API server holds.

Each pod gets an address of its own in 127.0.0.0/8. That address stands in for 0.0.0.0 and for the
name of a Service that selects the pod, and a local folder stands in for each volume.
"""

import base64
import json
import random
import re
import urllib.request

from .processes import Process

#: No proxy of the machine may see a request for a pod.
_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def _expand(text, env):
    return re.sub(r"\$\((\w+)\)", lambda reference: env[reference[1]], text)


def _decoded(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


class Pod:
    def __init__(self, manifest, address, folder):
        self.name = manifest["metadata"]["name"]
        self.labels = manifest["metadata"]["labels"]
        self.spec = manifest["spec"]
        [self.container] = self.spec["containers"]
        self.address = address
        self.folder = folder / self.name
        self.folder.mkdir()
        self.log = self.folder / "log"
        self.process = None

    def probe(self, name):
        """What the container answers to one of its probes, or None."""
        request = self.container[name]["httpGet"]
        port = {p["name"]: p["containerPort"] for p in self.container["ports"]}[request["port"]]
        try:
            with _open(f"http://{self.address}:{port}{request['path']}", timeout=10) as answer:
                return answer.read().decode()
        except OSError:
            return None

    def events(self, name):
        """The command's JSON log lines of one kind, from every start of the container."""
        lines = self.log.read_text().split("\n")[:-1]
        events = [json.loads(line) for line in lines if line.startswith("{")]
        return [event for event in events if event["event"] == name]


class Kubelet:
    def __init__(self, control_plane, folder):
        self.api = control_plane
        self.folder = folder
        self.network = f"127.{random.randint(1, 254)}.{random.randint(0, 255)}"
        self.pods = {}

    def find(self, labels):
        """The pods with these labels."""
        for manifest in self.api.get("pods"):
            if (name := manifest["metadata"]["name"]) not in self.pods:
                address = f"{self.network}.{len(self.pods) + 1}"
                self.pods[name] = Pod(manifest, address, self.folder)
        return [pod for pod in self.pods.values() if labels.items() <= pod.labels.items()]

    def of(self, cluster, component):
        return self.find({"dask.org/cluster-name": cluster, "dask.org/component": component})

    def start(self, pod, command=None):
        """Starts the pod's container, or another command in its place."""
        env, local_names = self._environment(pod), self._local_names(pod)

        def local(text):
            for name, here in local_names.items():
                text = text.replace(name, here)
            return text

        command = [local(_expand(word, env)) for word in command or pod.container["command"]]
        env = {name: local(value) for name, value in env.items()}
        pod.process = Process(command, pod.log, {"TMPDIR": str(pod.folder), **env})
        return pod.process.child

    def report(self, pod, phase):
        status = json.dumps({"status": {"phase": phase}})
        self.api.kubectl("patch", "pod", pod.name, "--subresource=status", "--patch", status)

    def stop(self):
        for pod in self.pods.values():
            if pod.process:
                pod.process.kill()
                print(f"--- {pod.name}\n{pod.log.read_text()[-4000:]}")

    def _named(self, kind):
        return {item["metadata"]["name"]: item for item in self.api.get(kind)}

    def _environment(self, pod):
        fields = {f"metadata.labels['{name}']": value for name, value in pod.labels.items()}
        fields["status.podIP"] = pod.address
        env = {}
        for source in pod.container["envFrom"]:
            if reference := source.get("configMapRef"):
                env |= self._named("configmaps")[reference["name"]]["data"]
            else:
                env |= _decoded(self._named("secrets")[source["secretRef"]["name"]])
        for variable in pod.container["env"]:
            if "valueFrom" in variable:
                env[variable["name"]] = fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            else:
                env[variable["name"]] = _expand(variable["value"], env)
        return env

    def _local_names(self, pod):
        names = {"0.0.0.0": pod.address}
        for name, service in self._named("services").items():
            [selected] = self.find(service["spec"]["selector"])
            names[f"//{name}:"] = f"//{selected.address}:"
        volumes = {volume["name"]: volume for volume in pod.spec["volumes"]}
        for mount in pod.container["volumeMounts"]:
            folder = pod.folder / mount["name"]
            folder.mkdir(exist_ok=True)
            names[mount["mountPath"]] = str(folder)
            if secret := volumes[mount["name"]].get("secret"):
                for name, text in _decoded(self._named("secrets")[secret["secretName"]]).items():
                    (folder / name).write_text(text)
        return names
