"""How each real client is pointed at the scripted model, and started by a user."""

import json
from dataclasses import dataclass, field

from tests.clients.sealed import MODEL_URL

KEY = "dummy"
ASK = "File a card, and work its first stage."


@dataclass
class Rig:
    env: dict
    headless: list
    write: tuple
    """The client's own tool call that creates made.txt."""
    edit: list
    """Its own tool calls that list and search FOLDER, read menu.txt there, and replace coffee with tea in it."""
    may_edit: list
    """The options with which it edits unasked."""
    files: dict = field(default_factory=dict)
    """In HOME. REPO stands for the repository."""
    profile: dict = field(default_factory=dict)


_CODEX = [
    word
    for setting in (
        'model_provider="mock"',
        f'model_providers.mock={{name="mock",base_url="{MODEL_URL}/v1",env_key="MOCK_KEY",wire_api="responses"}}',
        "analytics.enabled=false",
        "check_for_update_on_startup=false",
        "features.plugins=false",
    )
    for word in ("-c", setting)
]
_GEMINI = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
}
_OPENCODE = {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": f"{MODEL_URL}/v1", "apiKey": KEY},
    "models": {"scripted": {}},
}
_OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
_MENU = "FOLDER/menu.txt"
_PATCH = f"*** Begin Patch\n*** Update File: {_MENU}\n@@\n-coffee\n+tea\n*** End Patch"

RIGS = {
    "claude": Rig(
        {
            "ANTHROPIC_BASE_URL": MODEL_URL,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
        ["claude", "-p", ASK],
        ("Write", {"file_path": "made.txt", "content": "x"}),
        [
            ("Glob", {"pattern": "*.txt", "path": "FOLDER"}),
            ("Grep", {"pattern": "sugar", "path": "FOLDER", "output_mode": "content"}),
            ("Read", {"file_path": _MENU}),
            ("Edit", {"file_path": _MENU, "old_string": "coffee", "new_string": "tea"}),
        ],
        ["--permission-mode", "acceptEdits", "--tools=Read,Glob,Grep,Edit"],
        {".claude.json": '{"projects": {"REPO": {"hasTrustDialogAccepted": true}}}'},
        {"model": "deep"},
    ),
    "codex": Rig(
        {"MOCK_KEY": KEY},
        ["codex", "exec", *_CODEX, "--model", "mock", ASK],
        ("exec_command", {"cmd": "echo x > made.txt"}),
        [
            ("exec_command", {"cmd": "ls FOLDER"}),
            ("exec_command", {"cmd": "grep -r sugar FOLDER"}),
            ("exec_command", {"cmd": f"cat {_MENU}"}),
            ("exec_command", {"cmd": f"apply_patch <<'END'\n{_PATCH}\nEND"}),
        ],
        ["--sandbox", "workspace-write"],
        {".codex/config.toml": '[projects."REPO"]\ntrust_level = "trusted"\n'},
        {"model": "mock", "effort": "low", "args": _CODEX},
    ),
    "gemini": Rig(
        {"GOOGLE_GEMINI_BASE_URL": MODEL_URL, "GEMINI_API_KEY": KEY},
        ["gemini", "--model", "flash", "--prompt", ASK],
        ("write_file", {"file_path": "WORKSPACE/made.txt", "content": "x"}),
        [
            ("glob", {"pattern": "*.txt", "dir_path": "FOLDER"}),
            ("grep_search", {"pattern": "sugar", "dir_path": "FOLDER"}),
            ("read_file", {"file_path": _MENU}),
            (
                "replace",
                {"file_path": _MENU, "instruction": "Sell tea.", "old_string": "coffee", "new_string": "tea"},
            ),
        ],
        ["--approval-mode", "auto_edit"],
        {
            ".gemini/settings.json": json.dumps(_GEMINI),
            ".gemini/trustedFolders.json": '{"REPO": "TRUST_FOLDER"}',
        },
        {"model": "fast"},
    ),
    "opencode": Rig(
        # With a plugin, it first tries to install a package, and would retry for over a minute.
        {**{f"OPENCODE_DISABLE_{each}": "1" for each in _OFF}, "npm_config_fetch_retries": "0"},
        ["opencode", "run", "--pure", "--model", "mock/scripted", "--title", "t", ASK],
        ("write", {"filePath": "made.txt", "content": "x"}),
        [
            ("glob", {"pattern": "*.txt", "path": "FOLDER"}),
            ("grep", {"pattern": "sugar", "path": "FOLDER"}),
            ("read", {"filePath": _MENU}),
            ("edit", {"filePath": _MENU, "oldString": "coffee", "newString": "tea"}),
        ],
        [],
        {".config/opencode/opencode.json": json.dumps({"provider": {"mock": _OPENCODE}})},
        {"model": "mock/scripted"},
    ),
}


SHELLS = {
    "claude": ("Bash", "command"),
    "codex": ("exec_command", "cmd"),
    "gemini": ("run_shell_command", "command"),
    "opencode": ("bash", "command"),
}
