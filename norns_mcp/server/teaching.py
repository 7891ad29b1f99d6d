"""What the server tells a model: its instructions and its prompts."""

from dataclasses import dataclass

INSTRUCTIONS = """\
Norns is a Kanban board whose cards pass through stages, with a human's gate between them. Work a card only \
when the user asks you to.
1. stage_claim gives you a lease, a brief and the stage's tools. If it returns a cursor, read on with stage_brief.
2. Do what the brief says, and only that stage. If there is a workspace, edit files only under its path. Run the \
stage's tools with stage_call.
3. stage_submit hands your work over. If it is refused, correct what it names and submit again. Use stage_ask for \
a question to a human, stage_release to give up.
4. If a result has tell_user, pass that on. Only a human can decide a request: never try to do it for them.
5. Call stage_wait once. If a track is ready, claim it; if not, end your turn.
card_create, card_list and card_get need no lease. board_get lists more tools that need none, for stage_call.
If stage_claim is not listed, you hold a lease already: start with stage_brief."""


@dataclass(frozen=True)
class Prompt:
    description: str
    arguments: dict[str, tuple[str, bool]]
    """Each argument's description, and whether it is required."""
    text: str


PROMPTS = {
    "work_next_card": Prompt(
        "Claim the next ready stage, do it, and submit it.",
        {"board": ("Only this board.", False), "card": ("Only this card.", False)},
        "Call stage_claim, do what its brief says, and call stage_submit. Tell me what tell_user says. Then call "
        "stage_wait once, and go on if the card is ready again.",
    ),
    "file_cards": Prompt(
        "Split a description into cards, and file them.",
        {"description": ("What has to be done.", True), "board": ("The board to file them on.", False)},
        "Split the work below into cards that can each be reviewed alone. Look with card_list for ones that exist. "
        "File each with card_create: a short title, a body that says when it is done, and depends_on where order "
        "matters. List the ids for me, and do not start on them.",
    ),
}
