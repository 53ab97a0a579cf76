"""Times contenders in turns. Each has its own process, and so its own settings and peak memory."""

import collections
import concurrent.futures
import dataclasses
import multiprocessing
import os
import resource
import statistics
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from tqdm import tqdm

from trainers.startup import start_tensorflow


class Clock:
    """A contender calls `begin` and `end` around each turn, for as long as it is left running."""

    def __init__(self, pipe: Any, megabytes: Callable[[], int]) -> None:
        self._pipe, self._megabytes, self._started = pipe, megabytes, 0.0

    def begin(self) -> None:
        self._pipe.send(None)
        self._pipe.recv()
        self._started = time.perf_counter()

    def end(self, work: float) -> None:
        self._pipe.send((work / (time.perf_counter() - self._started), self._megabytes()))

    def each_epoch(self, work: float) -> Any:
        """A Keras callback that makes each epoch a turn."""
        import keras

        return keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda *_: self.begin(), on_epoch_end=lambda *_: self.end(work)
        )


@dataclasses.dataclass
class Result:
    rates: list[float] = dataclasses.field(default_factory=list)
    megabytes: int = 0

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


@dataclasses.dataclass
class Row:
    case: str
    peer: str
    ours: Result
    theirs: Result

    @property
    def ratios(self) -> list[float]:
        return sorted(a / b for a, b in zip(self.ours.rates, self.theirs.rates, strict=True))

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    def __str__(self) -> str:
        rates = (f"{float(f'{each.rate:.3g}'):,g}" for each in (self.ours, self.theirs))
        return (
            f"| {self.case} | {self.peer} | {' | '.join(rates)} | "
            f"**{self.ratio:.2f}** ({self.ratios[0]:.2f} to {self.ratios[-1]:.2f}) | "
            f"{self.ours.megabytes:,} / {self.theirs.megabytes:,} |"
        )


def header(unit: str) -> str:
    return f"| case | peer | ours, {unit} | peer | ratio | peak MB |\n|{'---|' * 6}"


def peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def in_a_fresh_process(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Calls `function` with TensorFlow started as the launcher starts it."""
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, start_tensorflow) as pool:
        return pool.submit(function, *arguments, **keywords).result()


def race(
    contenders: Mapping[str, Callable[[Clock], None]],
    turns: int,
    warm_up: bool = True,
    megabytes: Callable[[], int] = peak_megabytes,
) -> dict[str, Result]:
    """Each contender's rate in each turn. One turn runs at a time."""
    context = multiprocessing.get_context("spawn")
    pipes, processes = {}, []
    for name, contender in contenders.items():
        pipes[name], far_end = context.Pipe()
        entry = contender, Clock(far_end, megabytes)
        processes.append(context.Process(target=_enter, args=entry, daemon=True))
        processes[-1].start()
        far_end.close()

    def hear(name: str) -> Any:
        try:
            return pipes[name].recv()
        except EOFError:
            raise RuntimeError(f"The contender {name!r} failed or ran out of memory.") from None

    results = {name: Result() for name in contenders}
    try:
        for name in contenders:
            hear(name)
        for turn in range(-warm_up, turns):
            for name, result in results.items():
                pipes[name].send(None)
                rate, result.megabytes = hear(name)
                hear(name)  # It may prepare its next turn, which must not overlap another's.
                if turn >= 0:
                    result.rates.append(rate)
    finally:
        for process in processes:
            process.kill()
            process.join()
    return results


def race_cold(contenders: Mapping[str, Callable[[Clock], None]], turns: int) -> dict[str, Result]:
    """`race` with a new process for each turn, so that every turn pays the costs of first use.

    Each runs alone, in a rotating order: a virtual machine is slower to provide memory that no
    process has lately used, which would count against whoever came last.
    """
    results, order = {name: Result() for name in contenders}, collections.deque(contenders)
    for _ in range(turns):
        for name in order:
            alone = race({name: contenders[name]}, turns=1, warm_up=False)[name]
            results[name].rates.append(alone.rate)
            results[name].megabytes = max(results[name].megabytes, alone.megabytes)
        order.rotate()
    return results


def _enter(contender: Callable[[Clock], None], clock: Clock) -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    warnings.filterwarnings("ignore", "The optimizer planned")
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed process leaks.
    contender(clock)
