"""`retention_days` deletes what is old, and nothing that is still in use."""

from datetime import timedelta

from omniloop import v1
from router_service.store.table import now
from tests.router.in_process import read_up_to, until


def age(rig, days, *session_ids, more=""):
    for session_id in session_ids:
        sql = f"UPDATE sessions SET update_time = ? {more} WHERE id = ?"
        rig.query(sql, now(-timedelta(days=days)), session_id)


async def test_only_idle_sessions_past_the_age_are_deleted(rig):
    old, recent, running, parent, with_worktree = [await rig.new_session() for _ in range(5)]
    children = []
    for session_id in (old, parent):
        events = (await rig.run(session_id, "subagent")).events
        children += filter(None, (event.subagent_started.session_id for event in events))
    await read_up_to(await rig.client.prompt(running, "partial Half; hang"), "chunk")
    age(rig, 31, old, children[0], running, parent)
    age(rig, 31, with_worktree, more=", worktree = '{}'")
    age(rig, 29, recent)

    rig.configure(router="retention_days = 30")

    kept = {recent, running, parent, children[1], with_worktree}
    await until(lambda: {row[0] for row in rig.query("SELECT id FROM sessions")} == kept)
    assert (await rig.client.get_session(running)).state == v1.SESSION_STATE_RUNNING
    assert rig.core.store.committed.sessions.idle_for(timedelta(days=30)) is None
