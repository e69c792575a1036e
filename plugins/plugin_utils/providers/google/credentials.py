"""Credentials for Google's APIs: application default ones, else gcloud's login, else the VM's service account."""

from __future__ import annotations

import datetime
import functools
import os
import shutil
import subprocess
from typing import Any
from urllib.parse import urlsplit

import google.auth
from google.auth import credentials, exceptions

from ....module_utils.system import metadata
from ...model.errors import Exit, PodplayError
from . import surroundings

LOG_IN = "Run `gcloud auth application-default login`."


class _GcloudLogin(credentials.Credentials):
    def refresh(self, request: Any) -> None:
        try:
            argv = ["gcloud", "auth", "print-access-token", "--quiet"]
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
        except subprocess.TimeoutExpired:
            raise PodplayError(f"gcloud gave no token within 60 s. {LOG_IN}", Exit.UNREACHABLE) from None
        if done.returncode:
            raise PodplayError("gcloud's login has expired or was revoked. Run `gcloud auth login`.", Exit.NOT_STARTED)
        self.token = done.stdout.strip()
        # gcloud's token may be an old one, but has more than the few minutes that google-auth keeps in hand.
        self.expiry = datetime.datetime.now(datetime.UTC).replace(tzinfo=None) + datetime.timedelta(minutes=6)


@functools.cache
def find(endpoint: str | None) -> Any:
    address = urlsplit(endpoint or "")
    if address.scheme == "http" and address.hostname == "127.0.0.1":
        return credentials.AnonymousCredentials()
    if address.scheme == "http" and not (address.hostname or "").startswith("127."):
        raise PodplayError(f"The API endpoint {endpoint} would get your credentials unencrypted. Use https.")
    file = surroundings.gcloud_folder() / "application_default_credentials.json"
    if not (os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or file.exists()):
        if surroundings.gcloud("core", "account") and shutil.which("gcloud"):
            return _GcloudLogin()
        if metadata.get("instance/service-accounts/default/email") is None:
            raise PodplayError(
                f"There are no Google Cloud credentials. {LOG_IN} With no TPU, try --local.", Exit.NOT_STARTED
            )
    try:
        return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
    except exceptions.DefaultCredentialsError as error:
        raise PodplayError(f"The Google Cloud credentials cannot be used: {error} {LOG_IN}", Exit.NOT_STARTED) from None


def account(endpoint: str | None) -> str:
    """The e-mail address of whoever is calling, which OS Login goes by."""
    found = find(endpoint)
    email = getattr(found, "service_account_email", None) or getattr(found, "account", None)
    email = email or surroundings.gcloud("core", "account")
    if not email:
        raise PodplayError(
            "The pod uses OS Login, which needs your account's name. Run `gcloud auth login`.", Exit.NOT_STARTED
        )
    return str(email)
