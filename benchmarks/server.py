"""`upwell serve` on ml-1m, loaded over loopback from this process: rates, latency under intake, and a soak."""

import argparse
import asyncio
import json
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import logs
import numpy as np
import psutil
import uvloop
from measure import UPWELL, print_header, print_row, started

CONNECTIONS, STEADY_RATE, EVENT_RATE = 8, 500, 500
ROUNDS, RATE_SECONDS, LATENCY_SECONDS = 5, 3, 30


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def post(path, content):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body := json.dumps(content))}\r\n\r\n{body}".encode()


async def load(port, request, seconds, rate=None):
    """Each request's seconds. They come as fast as they are answered, or at random moments at a mean `rate`."""
    latencies, end, connections = [], time.perf_counter() + seconds, CONNECTIONS * (8 if rate else 1)

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        due = time.perf_counter()
        while (due := due + random.expovariate(rate / connections) if rate else time.perf_counter()) < end:
            if rate:
                await asyncio.sleep(due - time.perf_counter())
            start = time.perf_counter()
            writer.write(request())
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            assert head.startswith(b"HTTP/1.1 200"), head
            latencies.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(connection() for _ in range(connections)))
    return np.array(latencies)


async def rates(ours, theirs, lists):
    jobs = {
        "upwell, /healthz": (ours, lambda: get("/healthz")),
        "upwell, lists": (ours, lists),
        "ALS, lists": (theirs, lists),
    }
    counts = {name: [] for name in jobs}
    for name in list(jobs) * ROUNDS:
        counts[name].append(len(await load(*jobs[name], RATE_SECONDS)) / RATE_SECONDS)
    print_header("route", "requests a second", "of /healthz")
    for name, values in counts.items():
        rate = statistics.median(values)
        print_row(name, f"{rate:,.0f}", f"{rate / statistics.median(counts['upwell, /healthz']):.2f}")


async def latencies(port, lists, events):
    print_header("readers", "p99 idle, ms", "p99 with intake", "ratio", "events a second")
    for name, rate in ((f"{STEADY_RATE} a second", STEADY_RATE), (f"{CONNECTIONS}, flat out", None)):
        idle = np.quantile(await load(port, lists, LATENCY_SECONDS, rate), 0.99)
        reads, writes = await asyncio.gather(
            load(port, lists, LATENCY_SECONDS, rate), load(port, events, LATENCY_SECONDS, EVENT_RATE)
        )
        busy = np.quantile(reads, 0.99)
        print_row(
            name, f"{idle * 1e3:.2f}", f"{busy * 1e3:.2f}", f"{busy / idle:.1f}", round(len(writes) / LATENCY_SECONDS)
        )
        await asyncio.sleep(10)  # until the last events are in the model


async def soak(port, pid, lists, events, minutes):
    loads = asyncio.gather(load(port, lists, 60 * minutes, STEADY_RATE), load(port, events, 60 * minutes, EVENT_RATE))
    print_header("minute", "median MB", "peak MB")
    for minute in range(1, minutes + 1):
        sizes = [await asyncio.sleep(0.1, psutil.Process(pid).memory_info().rss / 1e6) for _ in range(595)]
        print_row(minute, round(statistics.median(sizes)), round(max(sizes)))
    await loads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_folders(parser)
    parser.add_argument("--soak", type=int, default=10, metavar="MINUTES")
    arguments = parser.parse_args()
    log, pairs = logs.find("ml-1m", arguments.folders), logs.pairs("ml-1m", arguments.folders)
    users, items = pairs["user_id"].unique().to_list(), pairs["item_id"].sample(50_000, seed=0).to_list()

    def lists():
        return get(f"/v1/recommend?user={random.choice(users)}&k=10")

    def events():
        event = {"user_id": random.choice(users), "item_id": random.choice(items), "event_id": random.getrandbits(62)}
        return post("/v1/events", {"events": [event]})

    with (
        tempfile.TemporaryDirectory() as folder,
        started(UPWELL, "serve", log, "--data", folder, "-q", "--port") as ours,
    ):
        with started(sys.executable, Path(__file__).with_name("peer_server.py"), log) as (theirs, _):
            uvloop.run(rates(ours[0], theirs, lists))
        uvloop.run(latencies(ours[0], lists, events))
        uvloop.run(soak(*ours, lists, events, arguments.soak))


if __name__ == "__main__":
    main()
