"""Boards that several tests use."""

EXAMPLE = """
name = "delivery"
prefix = "DEL"

[[stage]]
name = "plan"
prompt = "Write a plan and rate its risk."
next = ["code", "tests"]
output = { type = "object", required = ["risk"], properties = { risk = { enum = ["low", "high"] } } }

[[stage.route]]
field = "data.risk"
eq = "high"
to = ["security"]

[[stage]]
name = "security"
next = ["code", "tests"]

[[stage]]
name = "code"
gate = "auto"
next = ["review"]

[[stage]]
name = "tests"
gate = "auto"
next = ["review"]

[[stage]]
name = "review"
reject = "code"
"""


def board(*stages, **keys):
    """The text of a board `b`. Each stage is a name, or a dict of its keys."""
    from norns_mcp.machine.boardfile import render

    tables = [{"name": stage} if isinstance(stage, str) else stage for stage in stages]
    return render({"name": "b", "prefix": "B", **keys, "stage": tables})


def auto(name, **keys):
    """A stage with an automatic gate."""
    return {"name": name, "gate": "auto", **keys}
