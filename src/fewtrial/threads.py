"""Keeping the linear algebra on one core."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)


def one_thread() -> Any:
    """A context. The matrices are small: further threads would only spin, and change the rounding."""
    return _pools().limit(limits=1)
