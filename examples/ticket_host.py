"""A host with a tool of its own, which asks you before the agent changes anything.

python examples/ticket_host.py ENGINE ROUTE/MODEL "Do what ticket 7 asks"
"""

import sys

from omniloop import Client, OmniloopError, v1

TICKETS = {7: "Add a file NOTES.md that says how to run the tests."}


def get_ticket(number: int) -> str:
    """Reads a ticket from the team's tracker."""
    return TICKETS[number]


def ask(approval: v1.Approval) -> bool:
    answer = input(f"Allow {approval.tool_name!r} {approval.title!r}? ")
    return answer.strip().lower() in ("y", "yes")


def work(engine: str, model: str, task: str) -> bool:
    with Client() as client:
        session = client.create_session(
            engine=engine, model=model, cwd=".", approvals="ask", tools=[get_ticket]
        )
        # Reading the turn is what calls `get_ticket` and `ask`.
        result = client.prompt(session.id, task, on_approval=ask).result()
        print(repr(result.text))
        return result.completed


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        sys.exit(not work(*sys.argv[1:]))
    except OmniloopError as error:
        sys.exit(str(error))
