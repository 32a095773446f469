"""Encrypts endpoints' secrets with AES-256-GCM, under one key that the stack keeps in Parameter Store.

The ciphertext is bound to the endpoint's name, URL and `sigv4`. So whoever can write the table, but cannot read
the key, can neither move a secret to another endpoint nor have it sent to another address.
"""

import json
import os
import threading
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import asdict, replace

from duetime.config.settings import Settings, endpoint_key_name
from duetime.errors import SecretsUnreadable
from duetime.model.endpoint import Endpoint, OldKey, Secrets
from duetime.model.times import MINUTE
from duetime.platform.aws import AWS_ERRORS, Aws
from duetime.platform.host import Host, Job

KEY_BYTES = 32
NONCE_BYTES = 12
# Destroying a stack and deploying it anew takes longer, so nothing is encrypted under the key of the old one.
KEY_MAX_AGE_MS = MINUTE
REFRESH_WAIT_SECONDS = 0.1


class Cipher:
    """Its methods do no I/O."""

    def __init__(self, key: bytes) -> None:
        # This is imported late, so that only a process that meets an endpoint pays for it.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self._aes: AESGCM = AESGCM(key)

    def encrypt(self, endpoint: Endpoint, secrets: Secrets) -> Endpoint:
        nonce = os.urandom(NONCE_BYTES)
        ciphertext = self._aes.encrypt(nonce, json.dumps(asdict(secrets)).encode(), _bound_to(endpoint))
        return replace(
            endpoint,
            encrypted=b64encode(nonce + ciphertext).decode(),
            header_names=tuple(secrets.headers),
            old_keys_until=max((old.until for old in secrets.old_keys), default=0),
        )

    def decrypt(self, endpoint: Endpoint) -> Secrets:
        from cryptography.exceptions import InvalidTag

        try:
            stored = b64decode(endpoint.encrypted)
            fields = json.loads(self._aes.decrypt(stored[:NONCE_BYTES], stored[NONCE_BYTES:], _bound_to(endpoint)))
        except (InvalidTag, ValueError):
            raise SecretsUnreadable(
                f"The secrets of the endpoint {endpoint.name!r} cannot be decrypted: it was changed in the table, "
                "or the stack's key was replaced. Put it again with its URL and a secret."
            ) from None
        return Secrets(fields["key"], tuple(OldKey(*old) for old in fields["old_keys"]), fields["headers"])


def _bound_to(endpoint: Endpoint) -> bytes:
    return json.dumps(["endpoint", endpoint.name, endpoint.url, endpoint.sigv4]).encode()


class EndpointKey:
    """CloudFormation cannot make an encrypted parameter, so the first endpoint does. It outlives the stack."""

    def __init__(self, settings: Settings, aws: Aws, host: Host) -> None:
        self._name, self._aws, self._host = endpoint_key_name(settings.stack), aws, host
        self._lock = threading.Lock()
        self._lookup: tuple[int, Job[Cipher | None]] | None = None
        self._last: Cipher | None = None

    def cipher(self, *, create: bool = False, hurry: bool = False) -> Cipher:
        """Raises SecretsUnreadable if there is no key, and AWS's error if it has never been read.

        With `hurry`, a slow look-up is not waited for if the key is known from an earlier one.
        """
        cipher = self._shared_look_up(self._last if hurry else None)
        if cipher is None and create:
            ssm = self._aws.client("ssm")
            with suppress(ssm.exceptions.ParameterAlreadyExists):  # Another client was first, and its key stands.
                ssm.put_parameter(
                    Name=self._name,
                    Description="Encrypts the secrets of duetime's endpoints. They are lost without it.",
                    Type="SecureString",
                    Value=b64encode(os.urandom(KEY_BYTES)).decode(),
                )
            cipher = self._look_up()
        if cipher is None:
            raise SecretsUnreadable(
                f"The key to the endpoints' secrets, the parameter {self._name}, is missing. Restore it, or put each "
                "endpoint again with a secret."
            )
        return cipher

    def _shared_look_up(self, fallback: Cipher | None) -> Cipher | None:
        """Threads share one request, because Parameter Store would throttle a burst of them."""
        now = self._host.now()
        with self._lock:
            if self._lookup is None or now - self._lookup[0] > KEY_MAX_AGE_MS:
                self._lookup = now, self._host.spawn(self._look_up)
            _, job = self._lookup
        cipher = None
        try:
            cipher = job.result(REFRESH_WAIT_SECONDS if fallback else None)
        except TimeoutError:
            cipher = fallback
        finally:
            if cipher is None:  # Only a key is worth remembering.
                self._lookup = None
        return cipher

    def _look_up(self) -> Cipher | None:
        ssm = self._aws.client("ssm")
        try:
            value = ssm.get_parameter(Name=self._name, WithDecryption=True)["Parameter"]["Value"]
        except ssm.exceptions.ParameterNotFound:
            self._last = None
            return None
        except AWS_ERRORS:
            if self._last is None:
                raise
            return self._last  # Trouble with Parameter Store must not stop a process that has the key.
        try:
            self._last = Cipher(b64decode(value))
        except ValueError:
            raise SecretsUnreadable(f"The parameter {self._name} is not a key. Restore its first version.") from None
        return self._last
