"""Watches the control thread from the caller's, so that a signal or a stalled plant still ends safely."""

import gc
import math
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from fewtrial.rig.loop import ControlLoop

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")
_WATCH_SECONDS = 0.005
# The longest that Python code on the learner's thread may keep the control thread waiting, at each turn.
_SWITCH_SECONDS = 5e-5


@contextmanager
def _responsive_interpreter() -> Iterator[None]:
    """Remove the long pauses that one thread can force on another."""
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # BLAS would spread over every core
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        # A full collection walks Numba's many objects, and no other thread runs meanwhile.
        stack.callback(gc.unfreeze)
        gc.freeze()
        yield


@contextmanager
def _stopping_on_signals(loop: ControlLoop) -> Iterator[None]:
    """Turn signals into a request to stop, so that none can cut the safe action short."""

    def handle(number: int, _: Any) -> None:
        interrupt = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        loop.error = loop.error or interrupt
        loop.clock.stopped = True

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    stack.callback(signal.signal, number, signal.signal(number, handle))
        yield


def supervise(loop: ControlLoop, drive: Callable[[], None], timeout: float, seconds: float) -> None:
    """Run `drive` on the control thread until it ends, stalls for `timeout`, or has run for `seconds`."""
    control = threading.Thread(target=drive, name="control", daemon=True)
    with _responsive_interpreter(), _stopping_on_signals(loop), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*already returned terminated")  # the safe action is such a step
        control.start()
        try:
            while control.is_alive() and not loop.clock.stopped:
                now = time.perf_counter()
                if now - loop.started >= seconds and loop.expected_by < math.inf:  # let a reset finish
                    break
                if now - loop.expected_by > timeout:
                    loop.error = loop.error or TimeoutError(
                        f"The plant is silent: step {loop.steps + 1} stalled for more than {timeout:g} s"
                    )
                    return
                control.join(_WATCH_SECONDS)
            loop.clock.stopped = True
            control.join(timeout)
        finally:
            loop.clock.stopped = True
            if control.is_alive():
                _rescue(loop, timeout)


def _rescue(loop: ControlLoop, timeout: float) -> None:
    """Send the safe action past a control thread that is stuck. Should that wake, it sends it again."""
    loop.ended = time.perf_counter()
    rescue = threading.Thread(target=loop.try_to_make_safe, name="rescue", daemon=True)
    rescue.start()
    rescue.join(timeout)
    if rescue.is_alive():
        loop.unsafe = TimeoutError("the plant was given it, but did not answer")
