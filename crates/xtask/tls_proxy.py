"""Put TLS in front of a loopback port.

    tls_proxy.py FOLDER PORT UPSTREAM_PORT

FOLDER holds certificate.pem and key.pem. It serves on PORT until it is killed.
"""

import asyncio
import functools
import ssl
import sys
from pathlib import Path

LOOPBACK = "127.0.0.1"
READ_BYTES = 1 << 16


async def copy_until_closed(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(READ_BYTES):
        writer.write(data)
        await writer.drain()
    writer.close()


async def relay(upstream_port: int, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    from_upstream, to_upstream = await asyncio.open_connection(LOOPBACK, upstream_port)
    requests = copy_until_closed(from_client, to_upstream)
    replies = copy_until_closed(from_upstream, to_client)
    # Either side may hang up at any time, which is no error here.
    await asyncio.gather(requests, replies, return_exceptions=True)


async def serve(folder: Path, port: int, upstream_port: int) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "certificate.pem", folder / "key.pem")

    on_connection = functools.partial(relay, upstream_port)
    server = await asyncio.start_server(on_connection, LOOPBACK, port, ssl=context)
    await server.serve_forever()


def main() -> None:
    folder, port, upstream_port = sys.argv[1:]
    asyncio.run(serve(Path(folder), int(port), int(upstream_port)))


if __name__ == "__main__":
    main()
