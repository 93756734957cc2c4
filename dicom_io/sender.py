"""C-STORE to another system, telling a refusal from a failure that is worth another try."""

from __future__ import annotations

import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, Association, build_context, evt
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

AE_TITLE = r"[!-\[\]-~](?:[ -\[\]-~]{0,14}[!-\[\]-~])?"
"""One to 16 ASCII characters, with no backslash and no space at either end."""

CONNECT_TIMEOUT_S = 10
ANSWER_TIMEOUT_S = 30

_PEER = re.compile(rf"({AE_TITLE})@(?:\[([0-9A-Fa-f:.]+)\]|([\w-]{{1,63}}(?:\.[\w-]{{1,63}})*)):(\d{{1,5}})", re.ASCII)
_OUT_OF_RESOURCES = {*range(0xA700, 0xA800), 0x0213}
_PLAIN_SYNTAXES = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)


@dataclass(frozen=True)
class Peer:
    """A DICOM application entity on the network."""

    ae_title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Peer:
        match = _PEER.fullmatch(text.strip())
        if not match or not 0 < int(match[4]) < 65536:
            raise ValueError(f"{text!r} is not of the form AE@HOST:PORT, such as PACS@pacs.example.org:104")
        return cls(match[1], match[2] or match[3], int(match[4]))

    def __str__(self) -> str:
        return f"{self.ae_title}@{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


class Unreachable(Exception):
    """The peer cannot be talked to now. The message is one sentence for its administrator."""


class Verdict(StrEnum):
    STORED = "stored"
    TRY_AGAIN = "try again"
    REJECTED = "rejected"


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    reason: str | None = None


def send(objects: Sequence[Dataset], peer: Peer, calling_ae: str) -> Iterator[Answer]:
    """Store objects over one association, yielding the answer to each in turn.

    Raises Unreachable if there is no association or it breaks; the answers until then stand.
    """
    association = _associate(peer, calling_ae, _contexts(objects))
    try:
        for dataset in objects:
            yield _store(association, dataset, peer)
    finally:
        association.release()


def no_delay(event: evt.Event) -> None:
    """Turn off Nagle's algorithm, which would hold back each answer for 40 ms."""
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]


def _syntaxes(dataset: Dataset) -> tuple[UID, ...]:
    own = dataset.file_meta.TransferSyntaxUID
    return _PLAIN_SYNTAXES if own in _PLAIN_SYNTAXES else (own,)


def _contexts(objects: Iterable[Dataset]) -> list[PresentationContext]:
    kinds = {(dataset.SOPClassUID, _syntaxes(dataset)) for dataset in objects}
    return [build_context(sop_class, list(syntaxes)) for sop_class, syntaxes in sorted(kinds)]


def _associate(peer: Peer, calling_ae: str, contexts: list[PresentationContext]) -> Association:
    ae = AE(calling_ae)
    ae.connection_timeout = ae.acse_timeout = CONNECT_TIMEOUT_S
    ae.dimse_timeout = ae.network_timeout = ANSWER_TIMEOUT_S
    try:
        association = ae.associate(
            peer.host, peer.port, contexts, ae_title=peer.ae_title, evt_handlers=[(evt.EVT_CONN_OPEN, no_delay)]
        )
    except OSError as error:
        raise Unreachable(f"{peer} cannot be reached; check its host name.") from error
    if association.is_rejected:
        raise Unreachable(f"{peer} turned the association down; check both AE titles and that it allows {calling_ae}.")
    if not association.is_established and not association.rejected_contexts:
        raise Unreachable(f"{peer} does not answer; check that it is running and that the address is right.")
    return association


def _store(association: Association, dataset: Dataset, peer: Peer) -> Answer:
    kind = UID(dataset.SOPClassUID).name
    if not any(
        context.abstract_syntax == dataset.SOPClassUID and context.transfer_syntax[0] in _syntaxes(dataset)
        for context in association.accepted_contexts
    ):
        return Answer(Verdict.REJECTED, f"{peer} does not accept {kind}.")
    try:
        status = association.send_c_store(dataset).get("Status")
    except RuntimeError:  # The association has ended.
        status = None
    except ValueError:
        return Answer(Verdict.REJECTED, f"{kind} cannot be encoded as {peer} asks.")
    if status is None:
        raise Unreachable(f"{peer} broke off or fell silent during the transfer.")
    if code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING):
        return Answer(Verdict.STORED)
    if status in _OUT_OF_RESOURCES:
        return Answer(Verdict.TRY_AGAIN, f"{peer} is out of resources (status {status:04X}).")
    return Answer(Verdict.REJECTED, f"{peer} refused {kind} with status {status:04X}.")
