"""Taking in a session that another product kept."""

from collections.abc import Iterator, Sequence
from typing import Any

from omniloop import grammar, v1
from omniloop.content.ids import new_id
from omniloop.limits import DEFAULT_CONTEXT_TOKENS, MAX_EVENT_BYTES, MAX_NAME_BYTES
from router_service.calls.placing import SAFEST, Placing
from router_service.policy.validation import check_fields, check_size, invalid
from router_service.store import Tables, Transaction

_KINDS = ("turn_started", "message", "notice", "turn_ended")
_NOT_TAKEN = ("reasoning_effort", "instructions", "tools", "mcp_servers")


class ImportCalls(Placing):
    """An imported log is held to the same grammar as an engine's."""

    async def ImportSession(
        self, request: v1.ImportSessionRequest, context: Any
    ) -> v1.ImportSessionResponse:
        given = request.session
        _check_session(given)
        _check_events(request.events)
        if existing := _existing(self._committed, request):
            return existing
        session = v1.Session(id=new_id(), permissions=SAFEST, context_tokens=DEFAULT_CONTEXT_TOKENS)
        session.MergeFrom(
            v1.Session(
                import_id=given.import_id,
                engine=given.engine,
                cwd=given.cwd,
                title=given.title,
                permissions=given.permissions,
                context_tokens=given.context_tokens,
                parent_id=given.parent_id,
                relation=given.relation,
            )
        )
        models = [given.model, self._committed.settings.get().default_model]
        stored, _ = await self._place(session, models, use_spare=False)
        if request.validate_only:
            session.id = ""
            return v1.ImportSessionResponse(session=session)

        def commit(transaction: Transaction) -> v1.ImportSessionResponse:
            tables = transaction.tables
            if raced := _existing(tables, request):
                return raced
            if session.parent_id:
                tables.sessions.get(session.parent_id)
            tables.sessions.add(stored)
            for image in _images(request.events):
                image.CopyFrom(tables.attachments.describe(image.id))
                tables.attachments.use(session.id, image.id)
            log = self._core.journal.log(transaction, session.id)
            for event in request.events:
                log.adopt(event)
            self._mark_hand_off(transaction, session, "", "")
            given.id = session.id
            tables.sessions.backdate(given)
            return v1.ImportSessionResponse(session=tables.session(session.id))

        return await self._store.write(commit)


def _existing(tables: Tables, request: v1.ImportSessionRequest) -> v1.ImportSessionResponse | None:
    session_id = tables.sessions.imported_as(request.session.import_id)
    if session_id is None:
        return None
    turn_ids = (event.turn_id for event in request.events if event.HasField("turn_started"))
    outdated = not all(tables.turns.find(session_id, turn_id) for turn_id in turn_ids)
    return v1.ImportSessionResponse(
        session=tables.session(session_id), existed=True, outdated=outdated
    )


def _check_session(session: v1.Session) -> None:
    check_fields(session)
    if not session.import_id:
        raise invalid("import_id is missing. It makes the call safe to repeat.")
    if unfit := [field.name for field, _ in session.ListFields() if field.name in _NOT_TAKEN]:
        raise invalid(f"An imported session cannot have {', '.join(unfit)}.")
    if session.relation not in v1.Relation.values() or bool(session.relation) != bool(
        session.parent_id
    ):
        raise invalid("parent_id and a known relation go together.")
    try:
        session.create_time.ToDatetime(), session.update_time.ToDatetime()
    except ValueError as error:
        raise invalid(f"The session has a time that is out of range: {error}") from None


def _check_events(events: Sequence[v1.Event]) -> None:
    for seq, event in enumerate(events, 1):
        event.seq = seq
        if event.WhichOneof("kind") not in _KINDS:
            raise invalid(f"Event {seq} is not one of {', '.join(_KINDS)}.")
        check_size(f"Event {seq}", event.ByteSize(), MAX_EVENT_BYTES)
        check_size(f"The turn_id of event {seq}", len(event.turn_id.encode()), MAX_NAME_BYTES)
        try:
            event.time.ToDatetime()
        except ValueError as error:
            raise invalid(f"Event {seq} has a time that is out of range: {error}") from None
    try:
        grammar.check_log(events)
    except grammar.GrammarError as error:
        raise invalid(str(error)) from None


def _images(events: Sequence[v1.Event]) -> Iterator[v1.Attachment]:
    for event in events:
        yield from (block.image for block in event.message.content if block.HasField("image"))
