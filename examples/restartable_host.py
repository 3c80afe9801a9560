"""A host that can be killed at any moment. Run it again, and it goes on where it was.

python examples/restartable_host.py ENGINE ROUTE/MODEL TICKET "What to do"

It needs `omniloop up`, which keeps the turn running while the host is away.
"""

import sqlite3
import sys

from omniloop import Client, OmniloopError, v1

ANSWERS = sqlite3.connect("answers.db", isolation_level=None)
ANSWERS.execute("CREATE TABLE IF NOT EXISTS answers (id PRIMARY KEY, text)")


def ask_once(request_id: str, words: str) -> str:
    """omniloop never repeats what was answered. This covers a death just before it is told."""
    for (text,) in ANSWERS.execute("SELECT text FROM answers WHERE id = ?", [request_id]):
        return str(text)
    text = input(f"{words!r} ").strip()
    ANSWERS.execute("INSERT INTO answers VALUES (?, ?)", [request_id, text])
    return text


def on_approval(approval: v1.Approval) -> bool:
    return ask_once(approval.id, f"Allow {approval.command or approval.paths}?").lower() == "y"


def work(engine: str, model: str, ticket: str, task: str) -> str:
    with Client() as client:
        session = client.create_session(
            key=ticket, engine=engine, model=model, cwd=".", approvals="ask"
        )
        turn = client.prompt(
            session.id,
            task,
            request_id=f"{ticket}/first",
            on_approval=on_approval,
            on_question=lambda question: ask_once(question.id, question.text),
        )
        return "".join(turn.text())


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    try:
        print(repr(work(*sys.argv[1:])))
    except OmniloopError as error:
        sys.exit(str(error))
