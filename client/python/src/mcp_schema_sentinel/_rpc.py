"""One call of `sentinel.v1.Reports/Observe`."""

import os
import socket
import struct
from dataclasses import asdict
from importlib.resources import files
from urllib.parse import quote

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ._paths import Paths
from ._report import Report

# Under systemd a connection succeeds even while the daemon cannot start, so a call needs an end.
TIMEOUT_SECONDS = 60
OPTIONS = [
    # The default is the socket's path, which is not a valid authority.
    ("grpc.default_authority", "sentineld"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    # A shared connection would remember an earlier failure and wait out its back-off.
    ("grpc.use_local_subchannel_pool", 1),
]

# A pool of our own cannot clash with code that the agent has generated from the same files.
_pool = descriptor_pool.DescriptorPool()
_compiled = files("mcp_schema_sentinel").joinpath("reports.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_compiled).file:
    _pool.AddSerializedFile(_file.SerializeToString())
ObserveRequest = message_factory.GetMessageClass(_pool.FindMessageTypeByName("sentinel.v1.ObserveRequest"))


def observe(paths: Paths, report: Report) -> str | None:
    """Returns why the report is refused for good, if it is. After an exception, send it again."""
    fields = asdict(report)
    fields.update(fields.pop("definitions"), from_traffic=True)
    if origin := fields.pop("origin"):
        fields["endpoint"] = {"origin": origin}
    try:
        request = ObserveRequest(**fields).SerializeToString()
    except (TypeError, ValueError):
        return "the name and scope must be text"
    _check_owner(paths)
    with grpc.insecure_channel(f"unix:{quote(bytes(paths.socket))}", OPTIONS) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/sentinel.v1.Reports/Observe")
        try:
            call(request, TIMEOUT_SECONDS, (("sentinel-data-dir-bin", bytes(paths.data_dir)),))
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.OUT_OF_RANGE):
                return error.details() or "invalid"
            raise ConnectionError(error.details()) from None
    return None


def _check_owner(paths: Paths) -> None:
    """gRPC does not show who listens, so a connection of our own asks."""
    credentials = struct.Struct("iII")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(TIMEOUT_SECONDS)
        try:
            probe.connect(bytes(paths.socket))
        except (FileNotFoundError, ConnectionRefusedError):
            raise ConnectionError(
                f"sentineld is not running at {paths.socket}; `sentinelctl init` starts it"
            ) from None
        _, user, _ = credentials.unpack(
            probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size)
        )
    if user != os.geteuid():
        raise PermissionError(f"{paths.socket} belongs to another user")
