"""Lists where programs keep the user's keys, logins and past conversations."""

import os
import re
from collections.abc import Iterator

_CREDENTIALS = """
    ~/.ssh ~/.gnupg ~/.netrc ~/.git-credentials ~/.password-store ~/.pgpass ~/.my.cnf
    ~/.vault-token ~/.cache/git/credential $XDG_CONFIG_HOME/git/credentials
    $XDG_CONFIG_HOME/gh $XDG_CONFIG_HOME/glab-cli $XDG_CONFIG_HOME/hub $XDG_CONFIG_HOME/op
    $XDG_CONFIG_HOME/github-copilot $XDG_CONFIG_HOME/sops $XDG_CONFIG_HOME/rclone
    $XDG_DATA_HOME/keyrings $XDG_DATA_HOME/kwalletd $XDG_DATA_HOME/python_keyring
    ~/.bash_history ~/.zsh_history $XDG_DATA_HOME/fish/fish_history ~/.Xauthority

    ~/.aws $AWS_SHARED_CREDENTIALS_FILE $AWS_WEB_IDENTITY_TOKEN_FILE ~/.azure $AZURE_CONFIG_DIR
    $AZURE_FEDERATED_TOKEN_FILE $XDG_CONFIG_HOME/gcloud $CLOUDSDK_CONFIG ~/.boto ~/.s3cfg
    $GOOGLE_APPLICATION_CREDENTIALS ~/.kube $KUBECONFIG ~/.oci $XDG_CONFIG_HOME/doctl
    ~/.terraform.d/credentials.tfrc.json ~/.pulumi/credentials.json ~/.fly/config.yml
    /run/secrets /var/run/secrets

    $DOCKER_CONFIG/config.json $XDG_CONFIG_HOME/containers/auth.json $XDG_CONFIG_HOME/helm
    ~/.pypirc $XDG_CONFIG_HOME/pypoetry/auth.toml $XDG_DATA_HOME/uv/credentials
    $CARGO_HOME/credentials $CARGO_HOME/credentials.toml ~/.gem/credentials
    $XDG_DATA_HOME/gem/credentials $XDG_CONFIG_HOME/composer/auth.json ~/.composer/auth.json
    ~/.cache/huggingface/token ~/.cache/huggingface/stored_tokens

    ~/.mozilla $XDG_CONFIG_HOME/mozilla ~/.thunderbird $XDG_CONFIG_HOME/google-chrome
    $XDG_CONFIG_HOME/chromium $XDG_CONFIG_HOME/BraveSoftware $XDG_CONFIG_HOME/microsoft-edge
    $XDG_CONFIG_HOME/vivaldi $XDG_CONFIG_HOME/opera ~/snap/firefox ~/snap/chromium ~/.var/app

    ~/.claude.json $CLAUDE_CONFIG_DIR/.claude.json $CLAUDE_CONFIG_DIR/.credentials.json
    $CLAUDE_CONFIG_DIR/backups $CLAUDE_CONFIG_DIR/settings.json
    $CODEX_HOME/auth.json $CODEX_HOME/.credentials.json $CODEX_HOME/config.toml
    $PI_CODING_AGENT_DIR/auth.json $PI_CODING_AGENT_DIR/models.json $PI_CODING_AGENT_DIR/mcp.json
    $DSH_HOME/.credentials.yaml $DSH_HOME/.env
    $XDG_DATA_HOME/opencode/auth.json $XDG_DATA_HOME/opencode/mcp-auth.json
    ~/.qwen/oauth_creds.json ~/.qwen/settings.json ~/.qwen/.env
"""
# Package managers need these to find their registry, so each is hidden only if it has a secret.
_SETTINGS = """
    ~/.npmrc ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml ~/.pip/pip.conf $XDG_CONFIG_HOME/pip/pip.conf
    $XDG_CONFIG_HOME/uv/uv.toml ~/.condarc ~/.m2/settings.xml ~/.gradle/gradle.properties
    ~/.nuget/NuGet/NuGet.Config ~/.bundle/config
"""
_TRANSCRIPTS = """
    $CLAUDE_CONFIG_DIR/projects $CODEX_HOME/sessions $CODEX_HOME/archived_sessions
    $PI_CODING_AGENT_DIR/sessions $DSH_HOME/sessions $XDG_DATA_HOME/omniloop ~/.qwen/projects
    $XDG_DATA_HOME/opencode/opencode.db $XDG_DATA_HOME/opencode/opencode.db-wal
"""
# A shell, git or the desktop runs what these hold. They matter if the workspace has the home in it.
_START_UP = """
    ~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_logout ~/.bash_aliases ~/.profile ~/.zshrc
    ~/.zshenv ~/.zprofile ~/.zlogin $XDG_CONFIG_HOME/fish ~/.gitconfig $XDG_CONFIG_HOME/git ~/.ssh
    $XDG_CONFIG_HOME/systemd $XDG_CONFIG_HOME/autostart ~/.local/bin ~/.claude.json
    $CLAUDE_CONFIG_DIR $CODEX_HOME $PI_CODING_AGENT_DIR $DSH_HOME $XDG_CONFIG_HOME/opencode ~/.qwen
"""
_USUAL_VALUES = {
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "DOCKER_CONFIG": "~/.docker",
    "CARGO_HOME": "~/.cargo",
    "CLAUDE_CONFIG_DIR": "~/.claude",
    "CODEX_HOME": "~/.codex",
    "PI_CODING_AGENT_DIR": "~/.pi/agent",
    "DSH_HOME": "~/.dsh",
}
_SECRET = re.compile(
    rb"auth|token|password|secret|key|://[^/\s]*@|bundle_\w+__\w+: .*:", re.IGNORECASE
)
_MAX_SETTINGS_BYTES = 1 << 20


class UserPaths:
    """The lists as they are for this service's user. A path in them may not exist."""

    def __init__(self) -> None:
        self.transcripts = [*_expanded(_TRANSCRIPTS)]
        self.start_up_files = [*_expanded(_START_UP)]
        self._credentials = [*_expanded(_CREDENTIALS)]
        self._settings = [*_expanded(_SETTINGS)]

    def credentials(self) -> list[str]:
        """Lists what `hide_credentials` hides."""
        return [*self._credentials, *filter(_has_secret, self._settings)]


def _expanded(listing: str) -> Iterator[str]:
    """A variable stands for its value, and for its usual value too, which may still be in use."""
    for entry in listing.split():
        starts, rest = [entry], ""
        if entry.startswith("$"):
            name, slash, rest = entry[1:].partition("/")
            starts = [*os.environ.get(name, "").split(os.pathsep), _USUAL_VALUES.get(name, "")]
            rest = slash + rest
        paths = {os.path.expanduser(start) + rest for start in starts if start}
        yield from filter(os.path.isabs, paths)


def _has_secret(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return bool(_SECRET.search(file.read(_MAX_SETTINGS_BYTES)))
    except OSError:
        return False
