"""Choose the service for an address. Each imports its client only when it is needed."""

from dataclasses import replace

from rollbook.core.errors import explain_missing_dependency
from rollbook.core.registry import resolve
from rollbook.data.remote.address import Address, split_pattern
from rollbook.data.remote.matching import Matching
from rollbook.data.remote.service import Service, explaining

_SERVICES = {
    "hf": "hub:Repository",
    **dict.fromkeys(("s3", "gs", "file"), "buckets:Bucket"),
    **dict.fromkeys(("http", "https"), "web:WebServer"),
}


def connect(address: Address) -> Service:
    """Give the service, with the credentials that its own tools use."""
    folder, open_parts = split_pattern(address.path)
    if open_parts and address.scheme != "file":
        return Matching(address, connect(replace(address, path=folder)))
    with explain_missing_dependency(), explaining(address):
        service: Service = resolve(f"{__package__}.{_SERVICES[address.scheme]}")(address)
    return service
