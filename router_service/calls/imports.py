"""Takes in a session that another product kept."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from omniloop import grammar, v1
from omniloop.content.ids import new_id
from omniloop.limits import DEFAULT_CONTEXT_TOKENS, MAX_EVENT_BYTES, MAX_NAME_BYTES
from router_service.calls.placing import Placing
from router_service.log.writers import LogWriter
from router_service.policy.permissions import new_permissions
from router_service.policy.validation import check_fields, check_size, invalid
from router_service.store import StoredSession, Tables, Transaction
from router_service.store.table import STEP_BYTES, STEP_ROWS

_KINDS = ("turn_started", "message", "notice", "turn_ended")
_NOT_TAKEN = ("reasoning_effort", "instructions", "tools", "mcp_servers", "worktree", "planning")


class ImportCalls(Placing):
    """Serves `ImportSession`, which holds a log to the same grammar as an engine's."""

    async def ImportSession(
        self, request: v1.ImportSessionRequest, context: Any
    ) -> v1.ImportSessionResponse:
        given = request.session
        _check_session(given)
        await asyncio.to_thread(_check_events, request.events)
        if existing := await self._store.read_in_thread(partial(_existing, request=request)):
            return existing
        session = v1.Session(id=new_id(), context_tokens=DEFAULT_CONTEXT_TOKENS)
        session.MergeFrom(
            v1.Session(
                import_id=given.import_id,
                engine=given.engine,
                cwd=given.cwd,
                title=given.title,
                permissions=new_permissions(self._core.config.get().permissions, given.permissions),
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

        image_ids = await self._store.read_in_thread(partial(_describe_images, request.events))

        def finish(transaction: Transaction) -> v1.ImportSessionResponse:
            tables = transaction.tables
            if raced := _existing(tables, request):
                return raced
            if session.parent_id:
                tables.sessions.get(session.parent_id)
            for image_id in image_ids:
                tables.attachments.use(session.id, tables.attachments.describe(image_id).id)
            self._reveal(transaction, session, handed_off)
            given.id = session.id
            tables.sessions.backdate(given)
            return v1.ImportSessionResponse(session=tables.session(session.id))

        async with self._core.hidden.draft(stored):
            await self._store.write_in_steps(partial(_append_some, stored, iter(request.events)))
            handed_off = await self._handed_off(session, "", "")
            return await self._store.write(finish)


def _append_some(
    draft: StoredSession, events: Iterator[v1.Event], transaction: Transaction
) -> bool:
    """Appends one step's worth of the events, and tells whether more may be left."""
    writer = LogWriter(transaction, draft.session.id, draft.home_id)
    transaction.on_flush.append(writer.flush)
    size = 0
    for count, event in enumerate(events, 1):
        writer.adopt(event)
        size += event.ByteSize()
        if size >= STEP_BYTES or count == STEP_ROWS:
            return True
    return False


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


def _describe_images(events: Sequence[v1.Event], tables: Tables) -> set[str]:
    """Fills in each image's reference from the store, and returns the ids."""
    blocks = (block for event in events for block in event.message.content)
    images = [block.image for block in blocks if block.HasField("image")]
    for image in images:
        image.CopyFrom(tables.attachments.describe(image.id))
    return {image.id for image in images}
