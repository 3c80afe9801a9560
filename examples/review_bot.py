"""Reviews a diff, and prints a line for each finding. It exits with 1 if one is an error.

git diff main | python examples/review_bot.py ENGINE ROUTE/MODEL
"""

import sys
from typing import Literal

from pydantic import BaseModel, Field

from omniloop import Client, OmniloopError


class Finding(BaseModel):
    path: str
    line: int = Field(ge=1, description="In the new version of the file")
    severity: Literal["error", "warning", "note"]
    message: str


class Review(BaseModel):
    findings: list[Finding]


def review(diff: str, engine: str, model: str) -> Review:
    with Client() as client:
        # A session is read-only by default: the agent can look around, and change nothing.
        session = client.create_session(engine=engine, model=model, cwd=".", title="Review")
        prompt = f"Review this change for bugs. Read the code around it if you need to.\n\n{diff}"
        turn = client.prompt(
            session.id, prompt, result_schema=Review, max_steps=30, max_seconds=600
        )
        return turn.result().parse(Review)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        findings = review(sys.stdin.read(), *sys.argv[1:]).findings
    except OmniloopError as error:
        sys.exit(str(error))
    for each in findings:
        line = f"{each.path}:{each.line}: {each.severity}: {each.message}"
        # A model wrote it, and a CI log or a terminal would act on line ends and escapes.
        print("".join(char if char.isprintable() else " " for char in line))
    sys.exit(any(each.severity == "error" for each in findings))
