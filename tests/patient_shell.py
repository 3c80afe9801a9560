"""A scripted command that every engine waits for."""

from dataclasses import replace

from omniloop.testing import Shell


class PatientShell(Shell):
    """After a plain `Shell`, Codex goes back to its model in 10 s, with the command running."""

    def native_call(self, request):
        call = super().native_call(request)
        if call.name == "exec_command":
            return replace(call, arguments={**call.arguments, "yield_time_ms": 30_000})
        return call
