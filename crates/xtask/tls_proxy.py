"""Put TLS in front of a loopback port: tls_proxy.py DIR PORT UPSTREAM_PORT, with certificate.pem and key.pem in DIR."""

import asyncio
import ssl
import sys


async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    writer.close()


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    back, forth = await asyncio.open_connection("127.0.0.1", int(sys.argv[3]))
    await asyncio.gather(pump(reader, forth), pump(back, writer), return_exceptions=True)


async def main() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{sys.argv[1]}/certificate.pem", f"{sys.argv[1]}/key.pem")
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[2]), ssl=context)
    await server.serve_forever()


asyncio.run(main())
