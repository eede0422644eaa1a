"""The control endpoint: `POST /ACTION` calls a function with the JSON body as its arguments."""

import json
import threading
import traceback
from collections.abc import Callable, Mapping
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment


def control_application(actions: Mapping[str, Callable[..., None]]) -> WSGIApplication:
    one_at_a_time = threading.Lock()

    def application(request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        status, answer = "200 OK", ""
        try:
            arguments = json.loads(request["wsgi.input"].read())
            with one_at_a_time:
                actions[request["PATH_INFO"].lstrip("/")](**arguments)
        except Exception as error:
            traceback.print_exc()
            status, answer = "500 Internal Server Error", repr(error)
        start_response(status, [("Content-Type", "text/plain")])
        return [answer.encode()]

    return application
