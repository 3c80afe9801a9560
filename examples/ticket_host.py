"""A host with a tool of its own, which asks you before the agent changes anything.

python examples/ticket_host.py ENGINE ROUTE/MODEL "Do what ticket 7 asks"
"""

import sys

from omniloop import Client, OmniloopError

TICKETS = {7: "Add a file NOTES.md that says how to run the tests."}


def get_ticket(number: int) -> str:
    """Reads a ticket from the team's tracker."""
    return TICKETS[number]


def work(engine: str, model: str, task: str) -> bool:
    with Client() as client:
        session = client.create_session(
            engine=engine, model=model, cwd=".", approvals="ask", tools=[get_ticket]
        )
        turn = client.prompt(session.id, task)
        for event in turn:  # Reading the turn is what runs `get_ticket`.
            asked = event.interaction_requested
            if asked.HasField("approval"):
                answer = input(f"Allow {asked.approval.tool_name!r} {asked.approval.title!r}? ")
                client.respond(session.id, asked.id, allow=answer.strip().lower() in ("y", "yes"))
            elif asked.HasField("questions"):
                client.respond(session.id, asked.id, allow=False, message="Use your own judgement.")
        print(repr(turn.result().text))
        return turn.result().completed


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        sys.exit(not work(*sys.argv[1:]))
    except OmniloopError as error:
        sys.exit(str(error))
