"""Calls UR from the constructor of a library's class, so often that CPython makes a fast path of it."""

import ctypes

LIBRARY = """
class Config:
    def __init__(self):
        self.handle = ctypes.c_void_p()
        ur.urLoaderConfigCreate(ctypes.byref(self.handle))
"""

ctypes.CDLL("libur_loader.so.0", ctypes.RTLD_GLOBAL)
library = {"ctypes": ctypes, "ur": ctypes.CDLL(None), "__name__": "dpnp"}
exec(compile(LIBRARY, "/lib/site-packages/dpnp/config.py", "exec"), library)  # noqa: S102
Config = library["Config"]


def construct() -> None:
    for _ in range(100):
        Config()  # constructs


construct()  # calls
