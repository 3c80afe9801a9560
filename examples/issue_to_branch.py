"""Takes an issue's text, and gives a branch on which the project's tests pass.

    gh issue view 42 | python examples/issue_to_branch.py ENGINE ROUTE/MODEL fix/42 "make test"

Run it in your checkout, which it leaves as it is. The agent works in a worktree and a sandbox.
"""

import sys

from omniloop.client import Client

TRIES = 3
DOLLARS_FOR_A_TRY = 5


def main(engine: str, model: str, branch: str, tests: str) -> None:
    issue = sys.stdin.read().strip()
    with Client() as client:
        session = client.create_session(
            engine=engine,
            model=model,
            cwd=".",
            worktree=True,
            sandbox="workspace-write",
            network="registries",
            hide_credentials=True,
            title=issue.partition("\n")[0][:72],
        )
        prompt = f"Resolve this issue, and add a test for it. `{tests}` must pass.\n\n{issue}"
        for _ in range(TRIES):
            result = client.prompt(session.id, prompt, max_cost=DOLLARS_FOR_A_TRY).result()
            if not result.completed:
                break
            if not client.get_diff(session.id, summary_only=True).change.file_count:
                prompt = "You have changed no file yet. Please make the change."
                continue
            # The agent's word is not enough, so we run the tests ourselves.
            check = client.run_check(session.id, tests)
            if check.passed:
                applied = client.apply_session(session.id, branch=branch)
                client.delete_session(session.id)
                print(f"{branch}: {applied.change.file_count} files changed, and the tests pass.")
                return
            prompt = f"`{tests}` fails. Fix that. Its output ends:\n\n{check.output[-8000:]}"
    sys.exit(f"No branch was made. To see why, run: omniloop show {session.id}")


if __name__ == "__main__":
    main(*sys.argv[1:])
