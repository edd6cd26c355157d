"""Runs a range of seeds in child processes, so that a crash or a hang costs one program."""

import collections
import faulthandler
import gc
import json
import multiprocessing
import os
import re
import signal
import time

from .generators import GENERATORS
from .verdicts import Grade

_SEEDS_PER_PROCESS = 200
_WALL_PER_CPU_SECOND = 8  # A program that passes either limit gets a signal that ends the process.
_CAUSES_SHOWN = 20
_PARTICULARS = re.compile(r"`.*?`|\d+")  # Names and numbers, in which like messages differ.
_SETTINGS = [  # Each process takes the next. The caller's own environment comes first.
    {},
    {"TIGON_CHECK_MEMORY": "end"},
    {"TIGON_NUM_THREADS": "2"},
    {"TIGON_MAX_ISA": "avx2"},
    {"TIGON_CHECK_MEMORY": "end", "TIGON_NUM_THREADS": "2"},
    {"TIGON_MAX_ISA": "sse"},
    {"TIGON_CHECK_MEMORY": "start"},
]


def try_seed(name, seed, backends=None):
    """The verdict on each back end, for a seed of the generator with this name."""
    generator = GENERATORS[name]
    backends = backends or generator.backends(seed)
    return generator.judge(generator.program(seed, backends), backends)


def _note(log, seed, verdicts, seconds):
    grades = {name: [grade.name, detail] for name, (grade, detail) in verdicts.items()}
    with log.open("a") as file:
        print(
            json.dumps({"seed": seed, "seconds": round(seconds, 3), "verdicts": grades}), file=file
        )


def _entries(log):
    lines = log.read_text().splitlines() if log.exists() else []
    return {entry["seed"]: entry for entry in map(json.loads, lines)}


def _work(generator, seeds, log, backends):
    settings = _SETTINGS[seeds[0] // _SEEDS_PER_PROCESS % len(_SETTINGS)]
    for name, value in {"TIGON_NUM_THREADS": "1", "TIGON_CACHE_MB": "0", **settings}.items():
        os.environ.setdefault(name, value)
    faulthandler.enable()
    gc.set_threshold(100_000, 10, 10)
    cpu_seconds = GENERATORS[generator].cpu_seconds
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        signal.alarm(_WALL_PER_CPU_SECOND * cpu_seconds)
        start = time.process_time()
        verdicts = try_seed(generator, seed, backends)
        _note(log, seed, verdicts, time.process_time() - start)
        if seed == seeds[0]:
            gc.freeze()  # Spares the collector all that has been imported.


def run(generator, seeds, log, backends=None):
    """Add a line to the log for each of these seeds that has none."""
    while pending := sorted(set(seeds) - set(_entries(log)))[:_SEEDS_PER_PROCESS]:
        context = multiprocessing.get_context("spawn")
        child = context.Process(target=_work, args=(generator, pending, log, backends))
        child.daemon = True
        child.start()
        child.join()
        if unfinished := sorted(set(pending) - set(_entries(log))):
            verdict = Grade.CRASH, f"the process ended with status {child.exitcode}"
            tried = backends or GENERATORS[generator].backends(unfinished[0])
            _note(log, unfinished[0], dict.fromkeys(tried, verdict), 0)


def report(log):
    """Print each failure, the commonest refusals and fallbacks, and the counts.

    Gives whether all is well.
    """
    counts, is_well = collections.defaultdict(collections.Counter), True
    causes = collections.defaultdict(list)
    for seed, entry in _entries(log).items():
        for backend, (grade, detail) in entry["verdicts"].items():
            counts[backend][grade] += 1
            if Grade[grade].is_failure:
                print(f"seed {seed} on {backend}: {grade}, {detail}")
                is_well = False
            elif Grade[grade] in (Grade.REFUSED, Grade.FELL_BACK):
                causes[grade, _PARTICULARS.sub("_", detail)].append(seed)
    for (grade, cause), seeds in sorted(causes.items(), key=lambda x: -len(x[1]))[:_CAUSES_SHOWN]:
        print(f"{len(seeds)} like seed {seeds[0]}: {grade}, {cause}")
    for backend, grades in counts.items():
        shown = ", ".join(f"{grades[g.name]} {g.name.lower()}" for g in Grade if grades[g.name])
        print(f"{backend}: {grades.total()} programs: {shown}")
    return is_well
