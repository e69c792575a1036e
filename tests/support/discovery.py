"""Holds requests and replies to Google's own description of an API: "compute.v1", "tpu.v2" or "oslogin.v1".

The documents come with google-api-python-client. They know names, types and enums, but not which fields must be there.
"""

import functools
import importlib.util
import json
import re
from pathlib import Path

import jsonschema


class MismatchError(Exception):
    pass


def _schema(part):
    """A discovery schema as a JSON Schema that allows no other field."""
    if "$ref" in part:
        return {"$ref": f"#/$defs/{part['$ref']}"}
    if part["type"] == "any":
        return {}
    schema = {key: part[key] for key in ("type", "enum", "pattern") if key in part}
    if part.get("format") in ("int64", "uint64"):
        schema["pattern"] = "-?[0-9]+"
    if "pattern" in schema:
        schema["pattern"] = f"^(?:{schema['pattern']})$"
    if part["type"] == "array":
        schema["items"] = _schema(part["items"])
    if part["type"] == "object":
        schema["properties"] = {name: _schema(each) for name, each in part.get("properties", {}).items()}
        schema["additionalProperties"] = "additionalProperties" in part and _schema(part["additionalProperties"])
    return schema


def _methods(resource):
    yield from resource.get("methods", {}).values()
    for each in resource.get("resources", {}).values():
        yield from _methods(each)


class Document:
    def __init__(self, name):
        package = Path(importlib.util.find_spec("googleapiclient").origin).parent
        self._document = json.loads((package / f"discovery_cache/documents/{name}.json").read_text())
        self._schemas = {name: _schema(each) for name, each in self._document["schemas"].items()}
        self._methods = {}
        for method in _methods(self._document):
            path = f"/{self._document['servicePath']}{method.get('flatPath', method['path'])}"
            self._methods.setdefault((method["httpMethod"], path.count("/")), []).append((path, method))

    def _method(self, verb, path):
        """With the values in its path."""
        parts = path.split("/")
        for template, method in self._methods.get((verb, path.count("/")), []):
            near = all("{" in ours or ours == theirs for ours, theirs in zip(template.split("/"), parts, strict=True))
            if near and (match := re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/:]+)", template), path)):
                return method, match.groupdict()
        raise MismatchError(f"There is no method {verb} {path}")

    def _check(self, what, part, value):
        validator = jsonschema.Draft202012Validator({**_schema(part), "$defs": self._schemas})
        if error := next(validator.iter_errors(value), None):
            raise MismatchError(f"{what}, at {error.json_path}: {error.message}")

    def check_request(self, verb, path, query, body, also=()):
        """`query` maps names to strings. `also` names parameters that the service takes and the document lacks."""
        method, in_path = self._method(verb, path)
        known = {**self._document["parameters"], **method.get("parameters", {})}
        for name, value in {**{key: in_path[key] for key in in_path.keys() & known}, **query}.items():
            if name in also:
                continue
            if name not in known:
                raise MismatchError(f"{method['id']} has no parameter {name}")
            if known[name]["type"] == "string":
                self._check(f"{method['id']}'s parameter {name}", known[name], value)
        for name, parameter in known.items():
            if parameter.get("required") and parameter["location"] == "query" and name not in query:
                raise MismatchError(f"{method['id']} needs the parameter {name}")
        self._check(f"The request to {method['id']}", method.get("request", {"type": "object"}), body or {})

    def check_reply(self, verb, path, reply):
        method, _ = self._method(verb, path)
        self._check(f"The reply of {method['id']}", method["response"], reply)


document = functools.cache(Document)
