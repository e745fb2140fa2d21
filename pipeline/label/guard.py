"""MONAI Label's own web application, answering only this machine's programs and the viewers that the user names.

Listening on loopback is not enough: Label has no login and allows any origin, so every web page open in the
user's browser could read the scans.
"""

from __future__ import annotations

import json
import os
from typing import Any

from monailabel.app import app as monai_label
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse

ALLOWED_ORIGINS = json.loads(os.environ.get("BUSNET_LABEL_ORIGINS", "[]"))


async def _known_origins_only(scope: Any, receive: Any, send: Any) -> None:
    answer = monai_label
    if scope["type"] != "lifespan":
        headers = Headers(scope=scope)
        if headers.get("origin") not in (None, f"http://{headers.get('host')}", *ALLOWED_ORIGINS):
            answer = PlainTextResponse("To let this page in, start busnet label with --allow-origin.", 403)
    await answer(scope, receive, send)


app = TrustedHostMiddleware(_known_origins_only, allowed_hosts=["127.0.0.1", "localhost"])
