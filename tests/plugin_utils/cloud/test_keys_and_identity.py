"""The keys that we make, and who calls Google's APIs."""

import getpass
import hashlib
import json
import os
import re
import socket
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.gcp.rest import Client, Failure
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import connection, factory
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google import access, credentials, gcloud_config, rest
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from google.auth.credentials import Credentials

from tests.support.emulator import PROJECT, ZONE, Refused
from tests.support.pods import keygen

DAY = 86400


@pytest.fixture
def options(customer, cloud, monkeypatch):
    cloud.real_workers = False
    for name in ("PODPLAY_HOME", "XDG_STATE_HOME", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {**customer.env, "CLOUDSDK_CORE_ACCOUNT": "ada@example.org"}.items():
        monkeypatch.setenv(name, value)
    yield {"api_endpoint": cloud.endpoint, "api_timeout": 30}
    credentials.find.cache_clear()
    gcloud_config.own_pod.cache_clear()


def link_to(cloud, options, **fields):
    cloud.add("p", "v4-8", **fields)
    (pod,) = factory.cloud(options).pods([PROJECT], [ZONE], waiting=False).pods
    return {"pod": pod, "options": options, "from_metadata": False}


def line(user, key, days, maker=access.MARK):
    end = time.strftime("%Y-%m-%dT%H:%M:%S+0000", time.gmtime(time.time() + days * DAY))
    return f'{user}:{key} google-ssh {{"userName":"{maker}","expireOn":"{end}"}}'


def test_our_keys_lapse_and_make_way_and_are_renewed(options, cloud):
    me = getpass.getuser()
    others = [f"{me}:ssh-rsa LASTS {me}", line(me, "ssh-rsa GCLOUDS", -1, me), line("grace", "ssh-rsa HERS", -1)]
    earlier = [line(me, f"ssh-rsa KEY{days}", days) for days in (-1, *range(1, 26))]
    link = link_to(cloud, options, metadata={"ssh-keys": "\n".join(others + earlier)})
    metadata = lambda: cloud.node("p")["metadata"]  # noqa: E731
    for _ in range(2):
        factory.cloud(options).add_ssh_key(link, None)
    *kept, ours = metadata()["ssh-keys"].splitlines()
    assert kept == others + earlier[-19:]
    assert re.match(rf"{me}:{re.escape(access.public_key())} google-ssh .*expireOn", ours)
    assert len(cloud.changes()) == 1

    metadata()["ssh-keys"] = waning = line(me, access.public_key(), 2)
    connection._renew(link, me)
    connection._renew(link, me)
    assert metadata()["ssh-keys"] == waning
    os.utime(access._place(link["pod"], "key"), (0, time.time() - 28 * DAY))
    connection._renew(link, me)
    assert metadata()["ssh-keys"] > waning
    assert metadata()["ssh-keys"].count(access.public_key()) == 1


def test_the_users_own_key_lasts(options, customer):
    (customer.home / ".ssh").mkdir()
    key = keygen(access.key_file())
    assert access.metadata_key("ada") == f"ada:{key} ada"


def test_an_os_login_profile_does_not_fill_up(options, cloud):
    link = link_to(cloud, options, metadata={"enable-oslogin": "true"})
    cloud.profile_user, lapsed = "ada_example_org", f"ssh-rsa OLD {access.MARK}"
    cloud.profile_keys += [lapsed, "ssh-rsa HERS"]
    cloud.profile_expiries.update(dict.fromkeys(cloud.profile_keys, 10**6))
    factory.cloud(options).add_ssh_key(link, None)
    (deletion,) = [path for method, path in cloud.changes() if method == "DELETE"]
    assert deletion == f"/v1/users/ada@example.org/sshPublicKeys/{hashlib.sha256(lapsed.encode()).hexdigest()}"
    assert 29 * DAY < cloud.profile_expiries[cloud.profile_keys[-1]] / 1e6 - time.time() <= 30 * DAY


def test_which_credentials_are_used_is_said(options, customer, monkeypatch):
    gcloud = customer.write("../bin/gcloud", "#!/bin/sh\nexit 1\n")
    gcloud.chmod(0o755)
    monkeypatch.setenv("PATH", str(gcloud.parent))

    def who():
        credentials.find.cache_clear()
        return credentials.identity(None)

    assert who() == "ada@example.org (gcloud's login)"
    secrets = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "none")
    file = customer.write(
        "../gcloud/application_default_credentials.json",
        json.dumps({"type": "authorized_user", "account": "old@example.org", **secrets}),
    ).resolve()
    assert who() == f"old@example.org (application default credentials, {file}; not gcloud's login, ada@example.org)"
    monkeypatch.setenv("CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT", "via@example.org, robot@example.org")
    assert who() == "robot@example.org (impersonated by gcloud's login, ada@example.org)"
    assert credentials.account(None) == "robot@example.org"
    with pytest.raises(PodplayError, match="serviceAccountTokenCreator"):
        credentials.find(None).refresh(None)


def test_a_refusal_names_the_caller_and_the_project_that_is_meant(options, cloud, monkeypatch):
    message = "Cloud TPU API has not been used in project billing-one before or it is disabled."
    cloud.trouble = lambda method, path: Refused(403, message, "SERVICE_DISABLED")
    with pytest.raises(PodplayError, match=r"--project billing-one`.*anonymous"):
        factory.cloud(options).pods([PROJECT], [ZONE], waiting=False)

    on_a_tpu_vm = {
        "project/project-id": "one-of-googles",
        "instance/attributes/worker-network-endpoints": "unknown:unknown:10.0.0.2",
        "instance/attributes/tpu-env": "CONSUMER_PROJECT_ID: 'ours'",
    }
    monkeypatch.setattr(gcloud_config.metadata, "get", on_a_tpu_vm.get)
    monkeypatch.setenv("CLOUDSDK_ACTIVE_CONFIG_NAME", "none")
    gcloud_config.own_pod.cache_clear()
    assert gcloud_config.default_project() == "ours"


@pytest.mark.parametrize("proxies", [{}, {"https": "http://127.0.0.1:9"}])
def test_a_forked_task_on_macos_has_a_proxy_variable(options, monkeypatch, proxies):
    """Without any, urllib asks the system."""
    plain = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    monkeypatch.setattr(os, "environ", {**plain, **{f"{name}_proxy": value for name, value in proxies.items()}})
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(credentials.multiprocessing, "parent_process", object)
    credentials.find.cache_clear()
    rest.Rest(PROJECT, options)
    assert urllib.request.getproxies_environment() == (proxies or {"no": "*"})


def test_every_call_names_the_quota_project_and_a_refused_token_is_renewed(options, cloud, monkeypatch):
    class Login(Credentials):
        def refresh(self, request):
            self.token = tokens.pop(0)

    def answer(method, path, query, body, headers):
        seen.add((method, headers["X-Goog-User-Project"]))
        return original(method, path, query, body, headers)

    tokens, seen, login, original = ["revoked", "good"], set(), Login(), cloud.answer
    login._quota_project_id, cloud.token, cloud.answer = "payer", "good", answer
    cloud.add("p", "v4-8")
    with monkeypatch.context() as patch:
        patch.setattr(credentials, "find", lambda endpoint: login)
        provider = factory.cloud(options)
        (pod,) = provider.pods([PROJECT], [ZONE], waiting=False).pods
        provider.delete(pod)
        assert (seen, cloud.nodes) == ({("GET", "payer"), ("DELETE", "payer")}, {})
        cloud.trouble = lambda method, path: Refused(403, "Permission denied")
        with pytest.raises(PodplayError, match="project is payer"):
            provider.look(pod)


@pytest.mark.parametrize("variable", ["https_proxy", "ALL_PROXY"])
def test_a_call_goes_through_the_proxy_and_its_error_has_no_password(monkeypatch, variable):
    def refuse():
        with proxy.accept()[0] as connection, connection.makefile() as lines:
            request = list(iter(lines.readline, "\n"))
            connection.sendall(b"HTTP/1.0 407 Who are you\r\n\r\n")
        return request[0]

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor() as pool:
        proxy.settimeout(60)
        monkeypatch.setenv(variable, f"http://ada:hunter2@127.0.0.1:{proxy.getsockname()[1]}")
        asked = pool.submit(refuse)
        with pytest.raises(Failure, match="407 Who are you") as failure:
            Client(lambda: None, tries=1).json(
                "GET", "https://[::ffff:127.0.0.1]:1/v2"
            )  # 127.0.0.1 would skip the proxy
    assert asked.result().startswith("CONNECT ") and "hunter2" not in str(failure.value)
