"""`python -m tests.fuzz.run SECONDS [TARGET…]`, which `make fuzz` runs.

atheris explores each target with short inputs. Those hide a cost that grows too fast, so for a further quarter of the
time a piece of each is repeated, and one whose cost outgrows its length is tried at 200 KB. One input for each distinct
fault is kept in `.fuzz/`.
"""

import logging
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

FOLDER = Path(".fuzz")
SHORT, MEDIUM, LONG = 1 << 10, 3000, 200_000
AWKWARD = [*"[]{}()*?,\\/.:%'\" \na1é", "\u0301\u0316"]  # the last is two accents in the wrong order
CPU_SECONDS, MEMORY = 5, 2 << 30
OUTWARD = {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname", "subprocess.Popen"}


class TooSlow(BaseException):
    """No guard may catch it."""


def too_slow(*_):
    raise TooSlow


def stay_inside(event, _):
    if event in OUTWARD:
        raise AssertionError(f"fuzzed input led to {event}")


def trial_of(name, scratch):
    import croniter  # noqa: F401  Its import runs a program, which no trial may do.

    from barry.policy.disk import OverBudget
    from barry.protocol.messages import first_error
    from tests.fuzz.targets import TARGETS
    from tests.policy.machine import Machine

    def trial(data):
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            TARGETS[name](machine, data)
        except OverBudget:
            pass
        except (Exception, TooSlow, BaseExceptionGroup) as error:
            keep(name, data, first_error(error))
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    machine = Machine(Path(tempfile.mkdtemp(dir=scratch)).resolve())
    signal.signal(signal.SIGPROF, too_slow)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    logging.getLogger("policy").addFilter(reraise)
    sys.addaudithook(stay_inside)
    return trial


def reraise(record):
    """`decide` logs a guard's fault and denies."""
    raise record.exc_info[1]


def keep(name, data, error):
    place = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__][-1]
    path = FOLDER / name / "faults" / f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
    if not path.exists() or len(data) < path.stat().st_size:
        path.write_bytes(data)
        path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)), errors="replace")


def explore(name, seconds, scratch):
    with atheris.instrument_imports(include=["barry", "h11", "dotenv", "croniter", "urllib"]):
        trial = trial_of(name, scratch)
        from tests.fuzz.seeds import SEEDS
    for number, seed in enumerate(SEEDS[name]):
        (FOLDER / name / "corpus" / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", f"-max_len={SHORT}", f"-artifact_prefix={FOLDER / name}/faults/"]
    atheris.Setup([name, str(FOLDER / name / "corpus"), "-verbosity=0", "-print_final_stats=1", *options], trial)
    atheris.Fuzz()


def stretch(name, seconds, scratch):
    trial, give_up, count = trial_of(name, scratch), time.monotonic() + seconds / 4, 0
    corpus = [path.read_bytes() for path in (FOLDER / name / "corpus").iterdir()]

    def cost(length):
        began = time.thread_time()
        trial(data[:start] + piece * (length // len(piece)) + data[start:])
        return time.thread_time() - began

    while time.monotonic() < give_up:
        data = random.choice(corpus)
        start = random.randrange(len(data))
        piece = data[start : start + random.choice((1, 1, 2, 3, 5, 10, 30))]
        piece = random.choice([piece, random.choice(AWKWARD).encode()])
        if cost(MEDIUM) * 6 < cost(MEDIUM * 4):
            cost(LONG)
        count += 1
    print(f"long inputs: {count}")


def main(seconds, *names):
    from tests.fuzz.seeds import SEEDS

    if unknown := set(names) - set(SEEDS):
        sys.exit(f"There is no target {', '.join(unknown)}. Choose from {', '.join(SEEDS)}.")
    faults = []
    for name in names or SEEDS:
        print(f"== {name}", flush=True)
        for part in ("corpus", "faults"):
            (FOLDER / name / part).mkdir(parents=True, exist_ok=True)
        for old in (FOLDER / name / "faults").iterdir():
            old.unlink()
        for phase in (explore, stretch):  # libFuzzer ends its process, and its hooks would slow the long inputs
            with tempfile.TemporaryDirectory(prefix="barry-fuzz-") as scratch:
                process = multiprocessing.get_context("spawn").Process(target=phase, args=(name, int(seconds), scratch))
                process.start()
                process.join()
            print(f"CPU so far: {sum(os.times()[2:4]):.0f} s", flush=True)
            faults += [f"{name} ended with {process.exitcode}"] if process.exitcode else []
        faults += map(str, sorted((FOLDER / name / "faults").iterdir()))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
