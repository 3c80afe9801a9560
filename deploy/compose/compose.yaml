# The router and the four engines on one machine. See docs/deployment.md.
name: omniloop

x-service: &service
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-engine: &engine
  <<: *service
  # So that the router stops last: a draining engine waits for it to commit the last events.
  depends_on: [router]
  # Longer than drain_seconds, so that running turns finish.
  stop_grace_period: 630s
  # bubblewrap makes namespaces and mounts /proc, which Docker's default profiles forbid.
  security_opt:
    - no-new-privileges
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined

x-build: &build
  context: ../..
  dockerfile: deploy/Dockerfile

# The folder and not the file, so that a file saved by renaming is seen too.
x-config: &config ./config:/etc/omniloop:ro

services:
  router:
    <<: *service
    build: { <<: *build, target: router }
    ports: ["127.0.0.1:7420:7420"]
    environment: [ANTHROPIC_API_KEY, OPENAI_API_KEY]
    volumes: [*config, "router:/data"]
    secrets:
      - &in-process-token { source: in-process, target: /run/tokens/in-process }
      - &claude-code-token { source: claude-code, target: /run/tokens/claude-code }
      - &codex-token { source: codex, target: /run/tokens/codex }
      - &pi-token { source: pi, target: /run/tokens/pi }

  in-process:
    <<: *engine
    build: { <<: *build, target: in-process }
    volumes: [*config, "in-process:/data", "workspace:/workspace"]
    secrets: [*in-process-token]

  claude-code:
    <<: *engine
    build: { <<: *build, target: claude-code }
    volumes: [*config, "claude-code:/data", "workspace:/workspace"]
    secrets: [*claude-code-token]

  codex:
    <<: *engine
    build: { <<: *build, target: codex }
    volumes: [*config, "codex:/data", "workspace:/workspace"]
    secrets: [*codex-token]

  pi:
    <<: *engine
    build: { <<: *build, target: pi }
    volumes: [*config, "pi:/data", "workspace:/workspace"]
    secrets: [*pi-token]

volumes:
  router:
  in-process:
  claude-code:
  codex:
  pi:
  workspace:

secrets:
  in-process: { file: ../tokens/in-process }
  claude-code: { file: ../tokens/claude-code }
  codex: { file: ../tokens/codex }
  pi: { file: ../tokens/pi }
