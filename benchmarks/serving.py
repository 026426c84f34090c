"""POST /recommend, beside the service that one would write on stock Feast, and beside the floor.

Each runs in a process of its own. They are called in turns, one request at a time, and no request comes twice.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

import recsys
from benchmarks.common import Market, free_port, market_options, print_ratio
from recsys.simulate.freelance import simulate

WARM_UP = 200
_TURN = 50


class Client:
    """Next to nothing of its own, so that what is timed is the server."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._answers = self._socket.makefile("rb")

    def post(self, path: str, body: dict) -> tuple[dict, float]:
        sent, length = json.dumps(body).encode(), 0
        head = (
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(sent)}"
        )
        start = time.perf_counter()
        self._socket.sendall(f"{head}\r\n\r\n".encode() + sent)
        status = self._answers.readline()
        while line := self._answers.readline().strip():
            length = int(line.split()[1]) if line.lower().startswith(b"content-length") else length
        answer, seconds = self._answers.read(length), time.perf_counter() - start
        assert b" 200 " in status, answer
        return json.loads(answer), seconds


@contextmanager
def running(*command: str | Path) -> Iterator[Client]:
    port, client = free_port(), None
    process = subprocess.Popen([sys.executable, "-m", *command, "--port", str(port)], stderr=subprocess.DEVNULL)
    try:
        while client is None:
            assert process.poll() is None, f"{command} did not start"
            time.sleep(0.2)
            with suppress(ConnectionRefusedError):
                client = Client(port)
        yield client
    finally:
        process.terminate()
        process.wait()


def varied_requests(market: Market, number: int) -> list[dict]:
    """From the same crowd of clients as the history's, but of another draw."""
    jobs = simulate(max(market.interactions, 8 * number), seed=2).jobs.drop_columns("posted_at")
    return jobs.slice(0, number).to_pylist()


def check_agreement(config: Path, ours: Client, peer: Client, request: dict) -> None:
    """The peer's model has other columns, so the features are compared, and our list with Python's."""
    expected = recsys.load(config).recommend(request).score.tolist()  # first, since a server drops an idle connection
    theirs = peer.post("/recommend", {"request": request})[0]["items"]
    served = ours.post("/recommend", {"request": request})[0]["items"]
    assert len(served) == 10 and [each["score"] for each in served] == expected
    asked = {"ids": [each["id"] for each in theirs], "context": {"type_of_work": request["type_of_work"]}}
    found = [
        each[f"type_of_work={request['type_of_work']}"]
        for each in ours.post("/features", asked)[0]["features"].values()
    ]
    assert [each["interactions"] for each in found] == [each["interactions"] for each in theirs]


def measure(market: Market, requests: int = 2_000) -> None:
    config, asked = market.released(), varied_requests(market, WARM_UP + requests)
    seconds: dict[str, list[float]] = {"ours": [], "floor": [], "peer": []}
    with ExitStack() as stack:
        clients = {
            "ours": stack.enter_context(running("recsys", "serve", config)),
            **{
                name: stack.enter_context(running("benchmarks.peers.services", name, config))
                for name in ("floor", "peer")
            },
        }
        check_agreement(config, clients["ours"], clients["peer"], asked[0])
        for start in range(0, len(asked), _TURN):
            for name, client in clients.items():
                for request in asked[start : start + (_TURN // 10 if name == "peer" else _TURN)]:
                    took = client.post("/recommend", {"request": request})[1]
                    seconds[name] += [took] * (start >= WARM_UP)
    p50 = {name: float(np.median(each)) for name, each in seconds.items()}
    print(f"\nPOST /recommend, p50 of {requests:,} requests, over {market.items:,} simulated items")
    report = json.loads((config.parent / ".recsys/releases/r1/report.json").read_bytes())
    print("The release ranks by:", report["splits"]["later"]["published"])
    print_ratio("FastAPI, get_online_features, pandas, DMatrix", p50["peer"], "recsys serve", p50["ours"], 10)
    print_ratio("recsys serve", p50["ours"], "An empty POST and inplace_predict", p50["floor"], 2.5, at_most=True)
    print_ratio("p99", float(np.quantile(seconds["ours"], 0.99)), "p50", p50["ours"], 2, at_most=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[market_options()])
    parser.add_argument("--requests", type=int, default=2_000)
    arguments = parser.parse_args()
    measure(Market.of(arguments), arguments.requests)


if __name__ == "__main__":
    main()
