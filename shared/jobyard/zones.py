"""IANA zones, and times that name theirs as in RFC 9557: `2030-01-31T09:00:00+01:00[Europe/Berlin]`."""

import difflib
import re
from datetime import datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

from jobyard.errors import Invalid
from jobyard.names import quoted

_WITH_ZONE = re.compile(r"([0-9]{4}-[0-9:.TZ+-]{14,45})\[([\w/+-]{1,64})\]", re.ASCII)


@cache
def zone(name: str) -> ZoneInfo:
    # ZoneInfo alone opens any file under the system's zone folder, "localtime" too.
    if name not in _zone_names():
        raise Invalid(
            f'timezone: {quoted(name)} is not an IANA zone name like "Europe/Berlin" or "UTC":'
            f' the nearest is "{_nearest_zone(name)}"'
        )
    return ZoneInfo(name)


def zone_suffix(rules: tzinfo | None) -> str:
    """What follows a time's offset. It is empty where the offset says all."""
    if rules is None or rules.utcoffset(None) is not None:
        return ""
    # The second is pytz's word for it.
    name = getattr(rules, "key", None) or getattr(rules, "zone", None)
    if name not in _zone_names():
        raise Invalid("its time zone has no IANA name: use zoneinfo.ZoneInfo, or convert the time to UTC")
    return f"[{name}]"


def read_with_zone(text: str) -> datetime | None:
    """None if the text names no zone. Where the zone has another offset by now, the instant is kept."""
    if not (parts := _WITH_ZONE.fullmatch(text)):
        return None
    rules = zone(parts[2])
    try:
        moment = datetime.fromisoformat(parts[1])
        if moment.tzinfo is None:
            raise ValueError("it has no offset")
        # Not by conversion, which would move a time that the clocks skip.
        for fold in (0, 1):
            if (local := moment.replace(tzinfo=rules, fold=fold)).utcoffset() == moment.utcoffset():
                return local
        return moment.astimezone(rules)
    except (ValueError, OverflowError):
        raise Invalid('write a time with a zone like "2030-01-31T09:00:00+01:00[Europe/Berlin]"') from None


@cache
def _zone_names() -> frozenset[str]:
    from importlib.resources import files  # slow to import, and most programs name no zone

    return frozenset(files("tzdata").joinpath("zones").read_text("utf-8").split()) - {"Factory"}


def _nearest_zone(name: str) -> str:
    # People often give the city alone.
    spellings = {zone.rpartition("/")[2].lower(): zone for zone in sorted(_zone_names())}
    spellings |= {zone.lower(): zone for zone in _zone_names()}
    wanted = name[:80].strip().lower().replace(" ", "_")
    nearest = difflib.get_close_matches(wanted, spellings, n=1, cutoff=0.5)
    return spellings[nearest[0]] if nearest else "UTC"
