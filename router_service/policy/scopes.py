"""Says which scope each call needs. A call that is not listed needs the widest."""

from omniloop import v1

_CALLS = {
    v1.SCOPE_READ: """
        ListEngines ListModels ListMcpServers ListPresets GetSettings
        GetSession ListSessions WatchSessions GetTurn ListTurns GetUsage
        Watch WatchMany ListMessages GetAttachment GetDiff
    """,
    # The first row changes nothing, but calls a model, starts an agent or looks at a machine.
    v1.SCOPE_RUN: """
        CheckModel ListCommands PreviewCommands ListFolders FindFiles
        CreateSession UpdateSession ForkSession HandOffSession ImportSession DeleteSession
        ApplySession RewindSession RunCheck MoveSession
        Prompt Steer Cancel Respond PutAttachment
    """,
    v1.SCOPE_ADMIN: "UpdateSettings AddRoute LendRoute CreateToken ListTokens RevokeToken",
}

SCOPES = {call: scope for scope, calls in _CALLS.items() for call in calls.split()}
