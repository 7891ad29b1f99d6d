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

RIGS = {
    "claude": Rig(
        {
            "ANTHROPIC_BASE_URL": MODEL_URL,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
        ["claude", "-p", ASK],
        ("Write", {"file_path": "made.txt", "content": "x"}),
        {".claude.json": '{"projects": {"REPO": {"hasTrustDialogAccepted": true}}}'},
        {"model": "deep"},
    ),
    "codex": Rig(
        {"MOCK_KEY": KEY},
        ["codex", "exec", *_CODEX, "--model", "mock", ASK],
        ("exec_command", {"cmd": "echo x > made.txt"}),
        {".codex/config.toml": '[projects."REPO"]\ntrust_level = "trusted"\n'},
        {"model": "mock", "effort": "low", "args": _CODEX},
    ),
    "gemini": Rig(
        {"GOOGLE_GEMINI_BASE_URL": MODEL_URL, "GEMINI_API_KEY": KEY},
        ["gemini", "--model", "flash", "--prompt", ASK],
        ("write_file", {"file_path": "WORKSPACE/made.txt", "content": "x"}),
        {
            ".gemini/settings.json": json.dumps(_GEMINI),
            ".gemini/trustedFolders.json": '{"REPO": "TRUST_FOLDER"}',
        },
        {"model": "fast"},
    ),
    "opencode": Rig(
        {f"OPENCODE_DISABLE_{each}": "1" for each in _OFF},
        ["opencode", "run", "--pure", "--model", "mock/scripted", "--title", "t", ASK],
        ("write", {"filePath": "made.txt", "content": "x"}),
        {".config/opencode/opencode.json": json.dumps({"provider": {"mock": _OPENCODE}})},
        {"model": "mock/scripted"},
    ),
}
