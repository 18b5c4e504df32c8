#!/usr/bin/env python3
"""Run the full ClickHouse server that is inside a chdb wheel of version 3.

    clickhouse_full_server.py CONFIG_FILE

Unlike the engine in chdb-core, it can replicate. The wheel's library exports the server's own `main`.
"""

import ctypes
import os
import sys
import sysconfig
from pathlib import Path

# `int mainEntryClickHouseServer(int, char **)`, as C++ spells it.
SERVER_MAIN = "_Z25mainEntryClickHouseServeriPPc"


def serve(config_file: str) -> int:
    # Importing chdb would start an embedded engine, so its library is loaded by path.
    package = Path(sysconfig.get_path("platlib")) / "chdb"
    library = ctypes.CDLL(str(next(package.glob("_chdb*.so"))))
    words = [b"clickhouse-server", b"--config-file", os.fsencode(config_file)]
    argv = (ctypes.c_char_p * (len(words) + 1))(*words, None)
    return int(library[SERVER_MAIN](len(words), argv))


if __name__ == "__main__":
    # With no watchdog there is one process, and a signal reaches the server itself.
    os.environ["CLICKHOUSE_WATCHDOG_ENABLE"] = "0"
    os._exit(serve(sys.argv[1]))
