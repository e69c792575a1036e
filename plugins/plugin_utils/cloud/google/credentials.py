"""Credentials for Google's APIs: application default ones, else gcloud's login, else the VM's service account.

While gcloud is set to impersonate, only GOOGLE_APPLICATION_CREDENTIALS comes before its login.
"""

from __future__ import annotations

import datetime
import functools
import multiprocessing
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import google.auth
from google.auth import credentials, exceptions

from ....module_utils.system import metadata
from ...model.errors import Exit, PodplayError
from . import gcloud_config

LOG_IN = "Run `gcloud auth application-default login`."


class _GcloudLogin(credentials.Credentials):
    def refresh(self, request: Any) -> None:
        try:
            argv = ["gcloud", "auth", "print-access-token", "--quiet"]
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
        except subprocess.TimeoutExpired:
            raise PodplayError(f"gcloud gave no token within 60 s. {LOG_IN}", Exit.UNREACHABLE) from None
        if done.returncode and (target := _impersonated()):
            raise PodplayError(
                f"gcloud gave no token for {target}, which it is set to impersonate. "
                "That needs a login (`gcloud auth login`) with roles/iam.serviceAccountTokenCreator on that account.",
                Exit.NOT_STARTED,
            )
        if done.returncode:
            raise PodplayError("gcloud's login has expired or was revoked. Run `gcloud auth login`.", Exit.NOT_STARTED)
        self.token = done.stdout.strip()
        # gcloud's token may be an old one, but has more than the few minutes that google-auth keeps in hand.
        self.expiry = datetime.datetime.now(datetime.UTC).replace(tzinfo=None) + datetime.timedelta(minutes=6)


def _default_file() -> Path:
    return gcloud_config.gcloud_folder() / "application_default_credentials.json"


def _impersonated() -> str | None:
    """Returns the service account that gcloud impersonates, which is the last of a chain of delegates."""
    return (gcloud_config.gcloud("auth", "impersonate_service_account") or "").rpartition(",")[2].strip() or None


def _avoid_system_proxies() -> None:
    """Sets a proxy variable. Without one google-auth looks up the system's proxies, for which macOS kills a forked process."""
    if sys.platform == "darwin" and multiprocessing.parent_process() and not urllib.request.getproxies_environment():
        os.environ["no_proxy"] = "*"


@functools.cache
def find(endpoint: str | None) -> Any:
    _avoid_system_proxies()
    address = urlsplit(endpoint or "")
    if address.scheme == "http" and address.hostname == "127.0.0.1":
        return credentials.AnonymousCredentials()
    if address.scheme == "http":
        raise PodplayError(f"The API endpoint {endpoint} would get your credentials unencrypted. Use https.")
    if not os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        has_file, logged_in = (
            _default_file().exists(),
            gcloud_config.gcloud("core", "account") and shutil.which("gcloud"),
        )
        if _impersonated() and not logged_in:
            raise PodplayError(
                f"gcloud is set to impersonate {_impersonated()}, but has no login. Run `gcloud auth login`.",
                Exit.NOT_STARTED,
            )
        if logged_in and (_impersonated() or not has_file):
            return _GcloudLogin()
        if not has_file and metadata.get("instance/service-accounts/default/email") is None:
            raise PodplayError(
                f"There are no Google Cloud credentials. {LOG_IN} With no TPU, try --local.", Exit.NOT_STARTED
            )
    try:
        return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
    except exceptions.DefaultCredentialsError as error:
        raise PodplayError(f"The Google Cloud credentials cannot be used: {error} {LOG_IN}", Exit.NOT_STARTED) from None


def _email(found: Any) -> str | None:
    if isinstance(found, _GcloudLogin):
        return _impersonated() or gcloud_config.gcloud("core", "account")
    email = getattr(found, "service_account_email", None) or getattr(found, "account", None)
    return metadata.get("instance/service-accounts/default/email") if email == "default" else email or None


def identity(endpoint: str | None) -> str:
    """Describes the calling account and the source of its credentials, for a message."""
    found, login = find(endpoint), gcloud_config.gcloud("core", "account")
    email = _email(found)
    if isinstance(found, credentials.AnonymousCredentials):
        return "an anonymous caller"
    if isinstance(found, _GcloudLogin):
        return f"{email} (impersonated by gcloud's login, {login})" if _impersonated() else f"{email} (gcloud's login)"
    if file := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        source = f"GOOGLE_APPLICATION_CREDENTIALS, {file}"
    elif _default_file().exists():
        source = f"application default credentials, {_default_file()}"
    else:
        source = "this VM's service account"
    passed_over = _impersonated() or login
    rather = f"; not gcloud's login, {passed_over}" if passed_over and passed_over != email else ""
    return f"{email or 'an unnamed account'} ({source}{rather})"


def account(endpoint: str | None) -> str:
    """Returns the caller's e-mail address, by which OS Login knows the account."""
    email = _email(find(endpoint)) or gcloud_config.gcloud("core", "account")
    if not email:
        raise PodplayError(
            "The pod uses OS Login, which needs your account's name. Run `gcloud auth login`.", Exit.NOT_STARTED
        )
    return str(email)
