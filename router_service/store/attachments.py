"""Images, by hash. One is kept while a session uses it, or for a day after it was put."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from omniloop import v1
from omniloop.service.status import CallError, Reason
from router_service.store.table import Table, now

_HOLD = timedelta(days=1)


class Attachments(Table):
    """The `attachments` table, with its holds and uses."""

    def describe(self, attachment_id: str) -> v1.Attachment:
        """The reference, or a refusal."""
        media_type, size = self._get("media_type, size", attachment_id)
        return v1.Attachment(id=attachment_id, media_type=media_type, size=size)

    def load(self, attachment_id: str) -> v1.AttachmentData:
        """The reference with its bytes, or a refusal."""
        (data,) = self._get("data", attachment_id)
        return v1.AttachmentData(attachment=self.describe(attachment_id), data=data)

    def load_for(self, content: Iterable[v1.ContentBlock]) -> list[v1.AttachmentData]:
        """The images that these blocks refer to, once each."""
        ids = dict.fromkeys(block.image.id for block in content if block.HasField("image"))
        return [self.load(attachment_id) for attachment_id in ids]

    def put(self, attachment: v1.Attachment, data: bytes) -> None:
        """Stores an image, and holds it for its first use."""
        self._run(
            "INSERT OR IGNORE INTO attachments VALUES (?, ?, ?, ?)",
            attachment.id,
            attachment.media_type,
            attachment.size,
            data,
        )
        self._run("REPLACE INTO attachment_holds VALUES (?, ?)", attachment.id, now(_HOLD))

    def use(self, session_id: str, attachment_id: str) -> None:
        """Keeps an image for as long as the session."""
        self._run("INSERT OR IGNORE INTO attachment_uses VALUES (?, ?)", session_id, attachment_id)
        self._run("DELETE FROM attachment_holds WHERE attachment_id = ?", attachment_id)

    def share(self, session_id: str, new_session_id: str) -> None:
        """Lets a new session use all that another does."""
        self._run(
            """INSERT INTO attachment_uses SELECT ?, attachment_id FROM attachment_uses
            WHERE session_id = ?""",
            new_session_id,
            session_id,
        )

    def release(self, session_id: str) -> None:
        """Ends a session's uses, and deletes what nothing else keeps."""
        sql = "DELETE FROM attachment_uses WHERE session_id = ? RETURNING attachment_id"
        self._delete_unkept(self._all(sql, session_id))

    def expire(self) -> None:
        """Ends the holds that are over, and deletes what nothing else keeps."""
        sql = "DELETE FROM attachment_holds WHERE until < ? RETURNING attachment_id"
        self._delete_unkept(self._all(sql, now()))

    def _delete_unkept(self, rows: Iterable[tuple[str]]) -> None:
        for (attachment_id,) in rows:
            self._run(
                """DELETE FROM attachments WHERE id = ?
                AND NOT EXISTS (SELECT 1 FROM attachment_uses WHERE attachment_id = id)
                AND NOT EXISTS (SELECT 1 FROM attachment_holds WHERE attachment_id = id)""",
                attachment_id,
            )

    def _get(self, columns: str, attachment_id: str) -> tuple[Any, ...]:
        if row := self._one(f"SELECT {columns} FROM attachments WHERE id = ?", attachment_id):
            return tuple(row)
        message = f"There is no attachment {attachment_id[:100]!r}. Store it with PutAttachment."
        raise CallError(Reason.ATTACHMENT_NOT_FOUND, message)
