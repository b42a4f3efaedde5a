"""Styles, scripts and icons. Their addresses change with their content, so browsers keep them for good."""

from pathlib import Path

from aiohttp import web

from jobyard_overview.calls import digest

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    file.name: (file.read_bytes(), _TYPES[file.suffix])
    for file in sorted((Path(__file__).parent / "static").iterdir())
    if file.suffix in _TYPES
}
_VERSION = digest(_FILES)[:12]

STATIC = f"/static/{_VERSION}"


async def serve_asset(request: web.Request) -> web.Response:
    """During a deploy, a page of one version may get its files from another. Those are not kept."""
    if (name := request.match_info.get("name", "logo.svg")) not in _FILES:
        raise web.HTTPNotFound
    body, content_type = _FILES[name]
    is_own = request.match_info.get("version") == _VERSION
    headers = {"Cache-Control": "max-age=31536000, immutable"} if is_own else None
    return web.Response(body=body, content_type=content_type, charset="utf-8", headers=headers)
