"""A patient, and FHIR's own records, as JSON."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from typing import Any

from daemon.measures import DISCLAIMER
from db.models import Patient

Json = dict[str, Any]

MEDIA_TYPE = "application/fhir+json"
OID = "urn:oid:"
_GENDERS = {"M": "male", "F": "female", "O": "other"}
_ISSUE_CODES = {401: "login", 403: "forbidden", 404: "not-found", 405: "not-supported", 406: "not-supported"}
_ISSUE_CODES |= {412: "multiple-matches", 500: "exception", 503: "transient"}


def without_empty(value: Any) -> Any:
    """FHIR allows no null, and no empty string, list or object."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := without_empty(each)) not in (None, "", [], {})}
    if isinstance(value, list):
        return [kept for each in value if (kept := without_empty(each)) not in (None, "", [], {})]
    return value


def system_of(issuer: str) -> str | None:
    """A system must be a URI, which a local name such as EAST is not."""
    if re.fullmatch(r"[0-2](\.(0|[1-9]\d*))+", issuer):
        return OID + issuer
    return issuer if re.fullmatch(r"(https?|urn):\S+", issuer) else None


def identifier(patient: Patient) -> Json:
    return {"system": system_of(patient.issuer), "value": patient.identifier, "assigner": {"display": patient.issuer}}


def patient_resource(patient: Patient, merged: Sequence[Patient]) -> Json:
    """`merged` are the records that were merged into this one."""
    kept = patient.merged_into_id
    return {
        "resourceType": "Patient",
        "id": str(patient.id),
        "identifier": [identifier(patient), *({"use": "old", **identifier(each)} for each in merged)],
        "active": kept is None,
        "name": [_name(group) for group in (patient.name or "").split("=")],
        "gender": _GENDERS.get(patient.sex or ""),
        "birthDate": patient.birth_date and patient.birth_date.isoformat(),
        "link": [{"other": {"reference": f"Patient/{kept}"}, "type": "replaced-by"}] if kept else [],
    }


def _name(group: str) -> Json:
    """One of a DICOM name's alphabetic, ideographic and phonetic forms."""
    family, given, middle, prefix, suffix, *_ = [part.strip() for part in group.split("^")] + [""] * 4
    return {"family": family, "given": [given, middle], "prefix": [prefix], "suffix": [suffix]}


def bundle(base: str, found: Iterable[Json], total: int | None, links: Mapping[str, str | None]) -> Json:
    return {
        "resourceType": "Bundle",
        "type": "searchset",
        "total": total,
        "link": [{"relation": relation, "url": url} for relation, url in links.items() if url],
        "entry": [
            {"fullUrl": f"{base}/{each['resourceType']}/{each['id']}", "resource": each, "search": {"mode": "match"}}
            for each in found
        ],
    }


def outcome(status: int, why: str) -> Json:
    issue = {"severity": "error", "code": _ISSUE_CODES.get(status, "invalid"), "diagnostics": why}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def capabilities(base: str, at: datetime, parameters: Mapping[str, Mapping[str, str]]) -> Json:
    """`parameters` has each resource's search parameters, with their types."""
    resources = [
        {
            "type": resource,
            "interaction": [{"code": "read"}, {"code": "search-type"}],
            "searchParam": [{"name": name, "type": kind} for name, kind in searchable.items()],
        }
        for resource, searchable in parameters.items()
    ]
    security = {"description": "Send the token of a user with the role viewer: Authorization: Bearer TOKEN"}
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": at.isoformat(timespec="seconds"),
        "kind": "instance",
        "software": {"name": "fundusd", "version": version("fundusd")},
        "implementation": {"description": DISCLAIMER, "url": base},
        "fhirVersion": "4.0.1",
        "format": ["json"],
        "rest": [{"mode": "server", "security": security, "resource": resources}],
    }
