"""A mail server on loopback that prints each mail it is offered as a line of JSON.

Arguments: the port, and then `plain`, or `starttls` or `smtps` with a certificate and its key.
With TLS it wants the login `eaves`, `sesame`. It refuses mail to `later@` once for now, and mail
to `nobody@` for good.
"""

import email
import email.policy
import json
import logging
import signal
import ssl
import sys

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


class Handler:
    deferred = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return f"550 5.1.1 <{address}> is unknown"
        if address.startswith("later@") and not self.deferred:
            self.deferred = True
            return "451 4.7.1 greylisted"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        found = {name.lower(): str(value) for name, value in mail.items()}
        found["recipients"] = envelope.rcpt_tos
        found["logged_in"] = bool(session.authenticated)
        for kind in ("plain", "html"):
            found[kind] = mail.get_body((kind,)).get_content().replace("\r\n", "\n")
        print(json.dumps(found), flush=True)
        return "250 queued"


def check_login(server, session, envelope, mechanism, login):
    return AuthResult(success=(login.login, login.password) == (b"eaves", b"sesame"), handled=False)


# Some tests fail a handshake on purpose.
logging.disable()
port, mode, *files = sys.argv[1:]
options = {}
if mode != "plain":
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*files)
    options = {"authenticator": check_login, "auth_required": True}
    if mode == "smtps":
        options.update(ssl_context=context, auth_require_tls=False)
    else:
        options.update(tls_context=context, require_starttls=True)
Controller(Handler(), hostname="127.0.0.1", port=int(port), **options).start()
print("{}", flush=True)
signal.pause()
