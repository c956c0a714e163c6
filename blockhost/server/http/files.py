"""The routes for files, whose bytes are the raw body of a request or an answer."""

import re
from urllib.parse import quote

from blockhost.host.admission import invalid
from blockhost.host.files.transfers import Download, Refused
from blockhost.host.host import Host
from blockhost.model.files import FileInfo, safe_name
from blockhost.server.http.call import Answer, Call, encode

# curl and other tools send this type when they were not told one.
_NO_TYPE = "application/x-www-form-urlencoded"
_FORM = invalid("send the file itself as the body, and not a form; with curl, use --data-binary")


class Files:
    def __init__(self, host: Host) -> None:
        self._host = host

    async def put(self, call: Call) -> Answer:
        request = call.request
        if request.content_type == "multipart/form-data":
            return _FORM
        name, media_type = request.query.get("name", ""), request.headers.get("Content-Type", "")
        if request.content_type == _NO_TYPE:
            media_type = ""
        try:
            size = request.content_length
            with self._host.files().upload(name, media_type, size, call.caller) as upload:
                await call.ask_for_body()
                while piece := await request.content.readany():
                    await upload.write(piece)
                return call.answer(encode(await upload.finish()))
        except Refused as error:
            return error.refusal

    async def get(self, call: Call) -> Answer:
        try:
            with self._host.files().download(call.name, call.caller) as download:
                return await _send(call, download)
        except Refused as error:
            return error.refusal

    async def delete(self, call: Call) -> Answer:
        try:
            await self._host.files().delete(call.name, call.caller)
        except Refused as error:
            return error.refusal
        return call.answer(b"{}")


async def _send(call: Call, download: Download) -> Answer:
    info = await download.open()
    piece = await download.read()
    response = await call.begin_stream(_headers(info))
    try:
        while piece and call.request.method != "HEAD":
            # Reading ahead finds a file that is too long before its stated length has been sent.
            following = await download.read()
            await response.write(piece)
            piece = following
    except Refused:
        call.hang_up()
        return response
    await response.write_eof()
    return response


def _headers(info: FileInfo) -> dict[str, str]:
    name = safe_name(info.name)
    plain_name = re.sub(r"[^A-Za-z0-9 ._()+-]", "_", name)
    return {
        "Content-Type": info.media_type,
        "Content-Length": str(info.size),
        "ETag": f'"{info.sha256}"',
        "Cache-Control": "no-store",
        # A browser saves an attachment. One that shows it anyway gives it no origin and no script.
        "Content-Disposition": (
            f"attachment; filename=\"{plain_name}\"; filename*=UTF-8''{quote(name, safe='')}"
        ),
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
