"""One namespace of a cluster, through the official client. Objects come back as the API's own JSON."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterator
from typing import Any

from ....module_utils.protocol.wire import Json
from ...model.errors import Exit, PodplayError
from ...model.settings import Options

RUN_LABEL, SWEEP_LABEL, OWNER_LABEL = "podplay/run", "podplay/sweep", "podplay/owner"
KUEUE = "kueue.x-k8s.io"
_TIMEOUT = 30


class Refused(PodplayError):
    """An error that the API server has answered with. `status` is HTTP's."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, Exit.NOT_STARTED if 400 <= status < 429 else Exit.UNREACHABLE)
        self.status = status


class Cluster:
    def __init__(self, options: Options) -> None:
        try:
            from kubernetes import client, config
        except ImportError:
            raise PodplayError(
                "Kubernetes needs its Python client. Install podplay with its extra `kubernetes`."
            ) from None
        file = os.path.expanduser(options["kubeconfig"]) if options["kubeconfig"] else None
        try:
            api = config.new_client_from_config(file, options["context"], persist_config=False)
            contexts, current = config.list_kube_config_contexts(file)
        except config.ConfigException as error:
            raise PodplayError(f"The kubeconfig cannot be used: {error} See `kubectl config get-contexts`.") from None
        chosen = next(each for each in contexts if each["name"] == (options["context"] or current["name"]))
        self.namespace: str = options["namespace"] or chosen["context"].get("namespace") or "default"
        self._core, self._batch = client.CoreV1Api(api), client.BatchV1Api(api)
        self._apis, self._custom = client.ApisApi(api), client.CustomObjectsApi(api)

    def _open(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        from kubernetes.client.exceptions import ApiException
        from urllib3.exceptions import HTTPError

        try:
            return method(*args, **{"_request_timeout": _TIMEOUT, **kwargs}, _preload_content=False)
        except ApiException as error:
            try:
                message = json.loads(error.body or "")["message"]
            except (TypeError, ValueError, KeyError):
                message = error.reason
            remedy = " Check your login, and your role in the namespace." if error.status in (401, 403) else ""
            raise Refused(f"Kubernetes refused: {message.rstrip('.')}.{remedy}", error.status or 0) from None
        except ValueError as error:  # the client checks an object before the server does
            message = " ".join(str(error).split("[type=")[0].split())
            raise PodplayError(f"Kubernetes would refuse this: {message}. Check pod_patch.", Exit.NOT_STARTED) from None
        except HTTPError as error:
            why = type(getattr(error, "reason", error)).__name__
            raise PodplayError(
                f"The cluster cannot be reached ({why}). Check the context and network.", Exit.UNREACHABLE
            ) from None

    def _json(self, method: Any, *args: Any, **kwargs: Any) -> Json:
        return json.loads(self._open(method, *args, **kwargs).read())  # type: ignore[no-any-return]

    def create(self, manifest: Json, **options: str) -> Json:
        methods = {
            "Job": self._batch.create_namespaced_job,
            "Service": self._core.create_namespaced_service,
            "ConfigMap": self._core.create_namespaced_config_map,
            "Secret": self._core.create_namespaced_secret,
        }
        return self._json(methods[manifest["kind"]], self.namespace, manifest, field_validation="Strict", **options)

    def patch_job(self, name: str, patch: Json) -> Json:
        return self._json(self._batch.patch_namespaced_job, name, self.namespace, patch)

    def delete_job(self, name: str) -> None:
        self._json(self._batch.delete_namespaced_job, name, self.namespace, propagation_policy="Background")

    def delete_pods(self, run: str, grace: int) -> None:
        selector = f"{RUN_LABEL}={run}"
        self._json(
            self._core.delete_collection_namespaced_pod,
            self.namespace,
            label_selector=selector,
            grace_period_seconds=grace,
        )

    def jobs(self, run: str | None = None) -> list[Json]:
        """Returns podplay's Jobs, or those of one run or sweep, newest first."""
        for selector in (f"{RUN_LABEL}={run}", f"{SWEEP_LABEL}={run}") if run else (RUN_LABEL,):
            if found := self._json(self._batch.list_namespaced_job, self.namespace, label_selector=selector)["items"]:
                break
        return sorted(found, key=lambda job: job["metadata"]["name"], reverse=True)

    def pods(self, run: str | None = None) -> list[Json]:
        """Returns podplay's pods, or those of one run, oldest first."""
        selector = f"{RUN_LABEL}={run}" if run else RUN_LABEL
        found = self._json(self._core.list_namespaced_pod, self.namespace, label_selector=selector)["items"]
        return sorted(found, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def config(self, name: str) -> dict[str, str]:
        """Returns the texts in a ConfigMap, or none if it is missing or not for this user to read."""
        try:
            return dict(self._json(self._core.read_namespaced_config_map, name, self.namespace)["data"])
        except Refused as error:
            if error.status not in (403, 404):
                raise
            return {}

    @functools.cached_property
    def kueue_version(self) -> str | None:
        """The version of Kueue's API that the cluster prefers, or None if it has no Kueue."""
        groups = self._json(self._apis.get_api_versions)["groups"]
        return next((each["preferredVersion"]["version"] for each in groups if each["name"] == KUEUE), None)

    def kueue_objects(self, plural: str, namespaced: bool = True, **options: str) -> list[Json]:
        if not self.kueue_version:
            return []
        method = self._custom.list_namespaced_custom_object if namespaced else self._custom.list_cluster_custom_object
        place = [self.namespace] if namespaced else []
        return list(self._json(method, KUEUE, self.kueue_version, *place, plural, **options)["items"])

    def warnings(self, name: str) -> list[str]:
        """Returns the events that say why a Job gets no Workload or no pods, or a pod no volumes. Only events tell that."""
        selector = f"involvedObject.name={name},type=Warning"
        events = self._json(self._core.list_namespaced_event, self.namespace, field_selector=selector)["items"]
        return [
            f"{each['reason']}: {each['message']}"
            for each in events
            if each["reason"] in ("FailedCreate", "FailedMount", "WorkloadPriorityClassNotFound")
        ]

    def log(self, pod: Json, follow: bool, last: int | None = None, container: str = "job") -> Iterator[bytes]:
        from urllib3.exceptions import HTTPError

        options = {
            "follow": follow,
            "_request_timeout": (_TIMEOUT, 600),
            **({} if last is None else {"tail_lines": last}),
        }
        reply = self._open(
            self._core.read_namespaced_pod_log, pod["metadata"]["name"], self.namespace, container=container, **options
        )
        try:
            yield from reply.stream(1 << 16)
        except HTTPError:
            raise PodplayError("The connection dropped while a log was being read.", Exit.UNREACHABLE) from None
        finally:
            reply.close()
