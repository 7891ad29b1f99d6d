"""Short phrases that several commands print."""

import time

from norns_mcp.values import Json


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def tracks(found: list[Json]) -> str:
    return ", ".join(f"{track['stage']} ({track['status']})" for track in found)


def whereabouts(result: Json) -> str:
    """Where a card is, from the result of a decision or an override."""
    where = (
        f"at {tracks(result['tracks'])}"
        if result["tracks"]
        else result["card_status"].replace("open", "done")
    )
    return f"{result.get('reason') or ''} {result['card']} is {where}.".lstrip()
