"""The options that the cloud modules share."""


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  project:
    description: The Google Cloud project. By default gcloud's.
    type: str
  zones:
    description: The zones to look in. By default gcloud's zone.
    type: list
    elements: str
    aliases: [zone]
  api:
    description: Where pods are sought and made. V(tpu), the default, is the Cloud TPU API, and V(compute) is Compute Engine.
    type: str
    choices: [tpu, compute, both]
  api_endpoint:
    description: Another address for Google's APIs. V(http://127.0.0.1:PORT) is called with no credentials.
    type: str
  api_timeout:
    description: Seconds for one call, by default 30. A call is tried up to five times.
    type: float
notes:
  - It runs on the controller, with application default credentials or gcloud's login.
"""
