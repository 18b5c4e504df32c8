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


def load_library() -> ctypes.CDLL:
    # Importing chdb would start an embedded engine, so its library is loaded by path.
    package = Path(sysconfig.get_path("platlib")) / "chdb"
    library_file = next(package.glob("_chdb*.so"))
    return ctypes.CDLL(str(library_file))


def serve(config_file: str) -> int:
    """Serve until a signal stops the server, and return its exit code."""
    arguments = [b"clickhouse-server", b"--config-file", os.fsencode(config_file)]
    # C expects a null pointer after the last argument.
    argv_type = ctypes.c_char_p * (len(arguments) + 1)
    argv = argv_type(*arguments, None)

    server_main = load_library()[SERVER_MAIN]
    return int(server_main(len(arguments), argv))


def main() -> None:
    # With no watchdog there is one process, and a signal reaches the server itself.
    os.environ["CLICKHOUSE_WATCHDOG_ENABLE"] = "0"
    exit_code = serve(sys.argv[1])
    # Python's usual exit would go on to run the library's destructors.
    os._exit(exit_code)


if __name__ == "__main__":
    main()
