"""Stands in for the scheduler and one kubelet: it runs pods as local processes, sets their status and serves logs.

An image with a capital letter is invalid, and one with `missing` in its name cannot be pulled.
"""

import base64
import signal
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from kubernetes.utils import parse_quantity

from ebbtide.providers.kubernetes.errors import ignoring
from tests.support.kubernetes.container import Container, expand, stamp
from tests.support.servers import free_port
from tests.support.waiting import until

NODE = "stand-in"
CPUS = 64


class _Logs(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        _, _, namespace, pod, name = url.path.split("/")
        since = parse_qs(url.query).get("sinceTime", [""])[0].rstrip("Z")
        lines = self.server.pods[namespace, pod].containers[name].lines
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"".join(f"{at} ".encode() + line for at, line in list(lines) if at >= since))

    def log_message(self, *_):
        pass


class _Pod:
    def __init__(self):
        self.containers, self.began, self.stopping_since, self.reported = {}, time.time(), None, None

    def stop(self, grace):
        first, self.stopping_since = not self.stopping_since, self.stopping_since or time.time()
        for container in self.containers.values():
            if first or time.time() > self.stopping_since + grace:
                container.signal(signal.SIGTERM if first else signal.SIGKILL)

    def is_running(self):
        return any("running" in each.state for each in self.containers.values())


class Kubelet:
    def __init__(self, call, folder, certificate, key):
        self._call, self._folder, self._pods = call, folder, {}
        #: Namespaces whose pods run on with no word from their node.
        self.partitioned = set()
        self._server = ThreadingHTTPServer(("127.0.0.1", free_port()), _Logs)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self._server.socket, self._server.pods = context.wrap_socket(self._server.socket, server_side=True), self._pods
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
        }
        call("POST", "/api/v1/nodes", {"metadata": {"name": NODE}, "status": status})
        self._closing = threading.Event()
        self._threads = [threading.Thread(target=each, daemon=True) for each in (self._server.serve_forever, self._run)]
        for thread in self._threads:
            thread.start()

    def _run(self):
        while not self._closing.wait(0.1):
            listed = self._call("GET", "/api/v1/pods")["items"]
            pods = {(each["metadata"]["namespace"], each["metadata"]["name"]): each for each in listed}
            for key in set(self._pods) - set(pods):
                self._pods[key].stop(0)
                if not self._pods[key].is_running():
                    del self._pods[key]
            for (namespace, name), pod in pods.items():
                if namespace not in self.partitioned:
                    with ignoring(404, 409):
                        path = f"/api/v1/namespaces/{namespace}/pods/{name}"
                        self._sync(path, pod, self._pods.setdefault((namespace, name), _Pod()))

    def _sync(self, path, pod, local):
        spec, metadata = pod["spec"], pod["metadata"]
        if "nodeName" not in spec:
            self._schedule(path, pod, local)
        elif pod["status"]["phase"] not in ("Succeeded", "Failed"):
            self._report(path, local, self._advance(pod, local))
        elif metadata.get("deletionGracePeriodSeconds"):
            self._call("DELETE", path, {"gracePeriodSeconds": 0})

    def _report(self, path, local, status):
        if status != local.reported:
            self._call("PATCH", f"{path}/status", {"status": status})
            local.reported = status

    def _schedule(self, path, pod, local):
        cpu = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
        if parse_quantity(cpu) <= CPUS:
            self._call(
                "POST", f"{path}/binding", {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": NODE}}
            )
        else:
            why = {"reason": "Unschedulable", "message": "0/1 nodes are available: 1 Insufficient cpu."}
            self._report(path, local, {"conditions": [{"type": "PodScheduled", "status": "False", **why}]})

    def _advance(self, pod, local):
        spec = pod["spec"]
        overdue = time.time() > local.began + spec.get("activeDeadlineSeconds", float("inf"))
        if overdue or "deletionTimestamp" in pod["metadata"]:
            local.stop(spec["terminationGracePeriodSeconds"])
        states = {each["name"]: self._state(pod, each, local) for each in spec["containers"]}
        codes = [state.get("terminated", {}).get("exitCode") for state in states.values()]
        if any("running" in state for state in states.values()):
            phase = "Running"
        elif None in codes and not local.stopping_since:
            phase = "Pending"
        else:
            phase = "Succeeded" if set(codes) == {0} and not overdue else "Failed"
        fixed = {"image": "any", "imageID": "", "ready": False, "restartCount": 0}
        return {
            "phase": phase,
            "startTime": stamp(local.began),
            "reason": "DeadlineExceeded" if overdue else None,
            "containerStatuses": [{"name": name, "state": state, **fixed} for name, state in states.items()],
        }

    def _state(self, pod, spec, local):
        name = spec["name"]
        if name not in local.containers:
            if reason := self._why_waiting(spec["image"], local):
                return {"waiting": {"reason": reason, "message": f'image "{spec["image"]}"'}}
            variables = {}
            for each in spec.get("env", ()):
                source = each.get("valueFrom", {}).get("secretKeyRef")
                value = self._secret(pod, source) if source else expand(each.get("value", ""), variables)
                if value is None:
                    message = f'secret "{source["name"]}" not found'
                    return {"waiting": {"reason": "CreateContainerConfigError", "message": message}}
                variables[each["name"]] = value
            local.containers[name] = Container(spec, variables, self._folder / pod["metadata"]["uid"] / name)
        local.containers[name].enforce_memory()
        return local.containers[name].state

    def _why_waiting(self, image, local):
        if image != image.lower():
            return "InvalidImageName"
        return "ImagePullBackOff" if "missing" in image else local.stopping_since and "ContainerCreating"

    def _secret(self, pod, source):
        with ignoring(404):
            secret = self._call("GET", f"/api/v1/namespaces/{pod['metadata']['namespace']}/secrets/{source['name']}")
            return base64.b64decode(secret["data"][source["key"]]).decode()

    def close(self):
        self._closing.set()
        self._server.shutdown()
        for thread in self._threads:
            thread.join()
        self._server.server_close()
        until(lambda: not [pod.stop(0) for pod in self._pods.values() if pod.is_running()])
