"""The job as real processes, which are killed, starved of disk, and run twice at once."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import upwell

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# Runs the command, and kills it just before its n-th change to the file system.
KILLED = """
import os, signal, sys
from upwell.cli.main import run
left = int(sys.argv.pop(1))
def watch(event, arguments):
    global left
    writes = event == "open" and "upwell-" in str(arguments[0]) and "x" in str(arguments[1])
    if writes or (event in ("os.rename", "os.remove") and os.getcwd() in os.path.abspath(arguments[0])):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
run(sys.argv[1:])
"""
# The kernel refuses to grow any file past a size, as it does on a full disk.
STARVED = """
import resource, sys
from upwell.cli.main import run
resource.setrlimit(resource.RLIMIT_FSIZE, (size := int(sys.argv.pop(1)), size))
run(sys.argv[1:])
"""
RECIPE = Path(__file__).parents[2] / "examples" / "refresh.sh"
COMMAND = ["refresh", "today.parquet", "--store", "store", "--budget", "0.1", "-q"]


def lists_of(path):
    return dict(pl.read_parquet(path).group_by("user_id").agg("item_id").rows())


class Site:
    """A store with yesterday's lists, and what it should hold after today's run."""

    def __init__(self, log, folder):
        self.log, self.folder, self.store = log, folder, folder / "store"
        log.head(2_800).write_parquet(folder / "today.parquet")
        upwell.refresh_store(log.head(2_500), folder / "yesterday", method="hybrid")
        self.reset()
        self.old = lists_of(self.store / "lists.parquet")
        upwell.refresh_store(log.head(2_800), self.store, 0.1)
        self.new = lists_of(self.store / "lists.parquet")
        self.reset()

    def reset(self):
        shutil.rmtree(self.store, ignore_errors=True)
        shutil.copytree(self.folder / "yesterday", self.store)
        (self.folder / "out.parquet").unlink(missing_ok=True)

    def start(self, *python, output=("-o", "out.parquet"), **streams):
        return subprocess.Popen([sys.executable, *map(str, python), *COMMAND, *output], cwd=self.folder, **streams)

    def check_recovery(self):
        """Whoever applies every output ends with the store's lists, though more events have come."""
        assert lists_of(self.store / "lists.parquet") in (self.old, self.new)
        mirror = self.old | (lists_of(out) if (out := self.folder / "out.parquet").exists() else {})
        upwell.refresh_store(self.log, self.store, 0.02).write_parquet(out)
        assert mirror | lists_of(out) == lists_of(self.store / "lists.parquet")
        assert sorted(path.name for path in self.store.iterdir() if path.name != "lock") == [
            "lists.parquet",
            "state.upwell",
        ]
        self.reset()


@pytest.fixture
def site(log, tmp_path):
    return Site(log, tmp_path)


def test_a_kill_at_each_step_loses_nothing(site):
    for step in itertools.count():
        code = site.start("-c", KILLED, step).wait()
        site.check_recovery()
        if code == 0:
            break
        assert code == -signal.SIGKILL
    assert step >= 9


@pytest.mark.parametrize("size", [100, 30_000])
def test_a_full_disk_leaves_the_old_state(site, size):
    with site.start("-c", STARVED, size, stderr=subprocess.PIPE, text=True) as job:
        assert "cannot be written" in job.stderr.read()
    assert job.returncode == 2
    assert lists_of(site.store / "lists.parquet") == site.old
    site.check_recovery()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_cannot_be_written_comes_again(site):
    with open("/dev/full", "wb") as full:
        assert site.start("-m", "upwell", output=(), stdout=full, stderr=subprocess.DEVNULL).wait() == 1
    assert lists_of(site.store / "lists.parquet") == site.new
    site.check_recovery()


def test_a_second_job_is_refused(site):
    def second_job(_):
        with site.start("-m", "upwell", stderr=subprocess.PIPE, text=True) as job:
            assert "in use by another refresh" in job.stderr.read()
        assert job.returncode == 2

    upwell.refresh_store(site.log.head(2_800), site.store, 0.1, deliver=second_job)
    assert site.start("-m", "upwell").wait() == 0
    assert lists_of(site.folder / "out.parquet") == {}


def test_the_cron_recipe_survives_a_failed_send(log, tmp_path):
    def run(events, send):
        log.head(events).write_csv(tmp_path / "orders.csv")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = [RECIPE, "orders.csv", "site", send]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True)

    assert run(2_500, "false").returncode == 1
    mirror = {}
    for sent in run(3_000, "cat").stdout.split("user_id,")[1:]:
        mirror |= dict(pl.read_csv(f"user_id,{sent}".encode()).cast(str).group_by("user_id").agg("item_id").rows())
    assert mirror == lists_of(tmp_path / "site" / "store" / "lists.parquet")
    assert not list((tmp_path / "site" / "outbox").iterdir())
