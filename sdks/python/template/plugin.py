from weirhouse import Reject, output, row, view


@row
class Hit:
    url: str


@output(copy=["ts", "user_id"])  # gathered by the host; these never enter the sandbox
class Visit:
    host: str


@view
def visit(hit: Hit, visits: list[Visit]) -> None:
    if "://" not in hit.url:
        raise Reject("url has no host")
    visits.append(Visit(host=hit.url.split("/")[2]))
