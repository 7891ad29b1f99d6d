import json
import subprocess

from tests.plugins.upstream import installs
from tests.plugins.upstream.support import refusal, said


def test_server_everything_works_through_a_stage(norns, connect):
    package = installs.from_npm("@modelcontextprotocol/server-everything", "2026.8.31")
    command = json.dumps(["node", str(package / "dist" / "index.js")])
    run = connect(
        command=command, read_only="echo,get-*", secrets={"API_KEY": "everything-secret"}, confirm=True
    )
    assert run.call("up_echo", message="é") == {"text": "Echo: é"}
    assert "5" in run.call("up_get_sum", a=2, b="3")["text"]
    assert refusal(run.call, "up_get_sum", a="x").code == "invalid"
    assert said(run.call("up_get_env"))["API_KEY"] == "[redacted]"
    assert run.call("up_get_tiny_image")["attachments"][0].mime_type == "image/png"
    assert "temperature" in run.call("up_get_structured_content", location="Chicago")["data"]
    norns.approve(run.call("up_trigger_long_running_operation", duration=0.01, steps=1)["request"])
    assert "completed" in run.wait()[0]["result"]["text"]


def test_mcp_server_git_works_through_a_stage(norns, connect, tmp_path):
    python = installs.mcp_server_git()

    def git(*arguments):
        command = ["git", "-C", tmp_path, "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    git("init")
    git("commit", "--allow-empty", "--no-gpg-sign", "-m", "First of all")
    command = json.dumps([str(python), "-m", "mcp_server_git", "--repository", str(tmp_path)])
    run = connect(command=command, read_only="git_status,git_log,git_diff*", confirm=True)
    assert "anyOf" not in json.dumps(run.tools)
    assert "First of all" in run.call("up_git_log", repo_path=str(tmp_path))["text"]
    request = run.call("up_git_create_branch", repo_path=str(tmp_path), branch_name="topic")["request"]
    assert "topic" not in git("branch")
    norns.approve(request)
    assert run.wait()[0]["status"] == "done"
    assert "topic" in git("branch")
