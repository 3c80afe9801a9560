"""`healthcheck.py HOST:PORT` exits with 0 if the service there is alive, even if draining."""

import sys

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from omniloop.service.channels import CLIENT_OPTIONS
from omniloop.service.server import LIVENESS


def main(address: str) -> None:
    with grpc.insecure_channel(address, CLIENT_OPTIONS) as channel:
        try:
            answer = HealthStub(channel).Check(HealthCheckRequest(service=LIVENESS), timeout=10)
        except grpc.RpcError as error:
            sys.exit(f"{address}: {error.details()}")
    if answer.status != HealthCheckResponse.SERVING:
        sys.exit(f"{address} is not serving.")


if __name__ == "__main__":
    main(sys.argv[1])
