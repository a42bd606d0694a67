# The agents that the settings can name. `Preset` in presets.py explains each key.
# Tried on Linux against a scripted server: claude 2.1.358, codex 0.177.4, opencode 1.19.5,
# aider 0.86.2 and mini-swe-agent 2.4.6.

# The variables that an agent needs for a model named `PROVIDER/NAME`.
providers:
  anthropic: [ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL, ANTHROPIC_API_BASE]
  openai: [OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_API_BASE]
  gemini: [GEMINI_API_KEY]
  google: [GEMINI_API_KEY]
  openrouter: [OPENROUTER_API_KEY]
  deepseek: [DEEPSEEK_API_KEY]
  ollama: [OLLAMA_API_BASE]
  ollama_chat: [OLLAMA_API_BASE]

# Regular expressions for the start of a printed line that means an outage. These hold for any
# command, since a script may run one of the agents.
outage_lines:
  - 'litellm\.(?:API|APIConnection|Authentication|PermissionDenied|NotFound)Error\b'
  - 'litellm\.(?:BadGateway|InternalServer|ServiceUnavailable|RateLimit|BudgetExceeded)Error\b'
  - 'litellm\.(?:Timeout\b|.*credit balance is too low)'
  - 'API Error: (?!400)'
  - '.{0,40}Please run /login'

presets:
  claude:
    program: claude
    format: claude
    login: [.claude, .claude.json]
    login_variable: CLAUDE_CONFIG_DIR
    scratch: [.claude/settings.local.json]
    outage: ['(?i:credit balance is too low|usage limit)']
    launch:
      tier: frontier
      reports_cost: true
      env: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN, ANTHROPIC_BASE_URL]
      always:
        # Partial messages carry each call's final count, and show life during a long reply.
        arguments: >-
          -p --output-format stream-json --verbose --include-partial-messages
          --no-session-persistence --permission-mode acceptEdits
      # `--dangerously-skip-permissions` is refused for root.
      confined: {arguments: --allowedTools Bash}
      unconfined: {}

  codex:
    program: codex
    format: codex
    login: [.codex]
    login_variable: CODEX_HOME
    outage:
      - 'status:? (?:40[1-48]|429|5\d\d)'
      - '(?i:quota exceeded|usage limit|rate limit|high demand|at capacity|(?:log|sign) ?in again)'
      - '(?i:stream disconnected|error sending request|connection failed|waiting for network)'
    launch:
      tier: frontier
      env: [CODEX_API_KEY]
      # A login shell would reset PATH, and so lose the project's dependencies.
      always: {arguments: exec --json -c allow_login_shell=false}
      # Its own sandbox cannot start inside ours.
      confined: {arguments: --sandbox danger-full-access}
      unconfined: {arguments: --sandbox workspace-write}

  opencode:
    program: opencode
    format: opencode
    login: [.config/opencode, .local/share/opencode, .local/state/opencode, .cache/opencode]
    outage: ['^(?:APIError(?! 400)|ProviderAuthError)\b', '(?i:credit balance is too low)']
    launch:
      tier: frontier
      reports_cost: true
      uses_providers: true
      # Without a title it asks a model for one, and does not report that call.
      always: {arguments: run --format json --title anchor-tui}
      confined: {arguments: --auto}
      # It runs shell commands without asking, unless told otherwise.
      unconfined:
        variables: {OPENCODE_PERMISSION: '{"bash": "deny", "external_directory": "deny"}'}

  aider:
    program: aider
    format: aider
    report_variables: {AIDER_ANALYTICS_LOG: '', AIDER_LLM_HISTORY_FILE: .replies}
    login: [.aider, .aider.*]
    login_prompt: No LLM model was specified
    scratch: [.aider.chat.history.md, .aider.input.history, .aider.llm.history, .aider.tags.cache.*]
    ignore_rules: [.aider*, .env]
    launch:
      tier: executor
      reports_cost: true
      uses_providers: true
      always:
        # When it streams, it counts tokens by itself and ignores the server's figures.
        arguments: >-
          --message-file {task_file} --no-stream --no-pretty --no-fancy-input --no-auto-commits
          --no-gitignore --no-auto-lint --no-suggest-shell-commands --no-detect-urls --no-analytics
          --no-check-update --no-show-release-notes --no-show-model-warnings
        variables: {COLUMNS: '200'}  # or it wraps an error before its cause
      # Unattended, it runs no command that the model suggests, and writes any path that it names.
      confined: {arguments: '--yes-always --auto-test --test-cmd {checks}'}

  mini-swe-agent:
    program: mini
    format: mini-swe-agent
    login: [.config/mini-swe-agent, Library/Application Support/mini-swe-agent]
    launch:
      tier: executor
      uses_providers: true
      env: [MSWEA_MODEL_NAME]
      task_key: [run, task]
      always:
        arguments: >-
          --exit-immediately --output {usage_file}
          -c mini.yaml -c {task_file} -c environment.timeout=240
        variables:
          MSWEA_CONFIGURED: 'true'  # or it asks for a model and a key
          MSWEA_COST_TRACKING: ignore_errors  # or it fails with a model that it has no price for
          MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT: '6'
      # A shell is its only tool.
      confined: {arguments: --yolo}

  gemini:
    program: gemini
    login: [.gemini]
