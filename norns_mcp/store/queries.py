"""The engine's statements that do more than find rows by equal values."""

from functools import cache
from types import NoneType

from norns_mcp.model.ids import BoardId, CardId, RequestId, RunId
from norns_mcp.model.results import (
    CardProgress,
    CheckedVisit,
    Count,
    Dependency,
    Evidence,
    Head,
    InboxRequest,
    LeaseRows,
    OverdueJob,
    QueuedCard,
    QueuePosition,
    TrackState,
)
from norns_mcp.model.rows import (
    BoardRow,
    CardRow,
    CardWithBody,
    EventRow,
    JobRow,
    RequestRow,
    RunRow,
    SourceRow,
    VisitRow,
)
from norns_mcp.model.statuses import JobKind, TrackStatus
from norns_mcp.store.query import (
    BUSY,
    CLAIMABLE,
    LIVE,
    OPEN,
    REPLAN,
    Dialect,
    columns,
    listed,
    locking,
    query,
)


@cache
def _lease_rows(where: str) -> str:
    return f"""
        SELECT {columns(RunRow, "runs")}, {columns(VisitRow, "visits")},
            {columns(CardRow, "cards")}, {columns(BoardRow, "boards")}
        FROM runs JOIN visits ON visits.id = runs.visit_id JOIN cards ON cards.id = runs.card_id
            JOIN boards ON boards.id = cards.board_id
        WHERE {where}"""


@query(LeaseRows)
def lease_by_hash(db: Dialect, *, lease_hash: str) -> str:
    return _lease_rows("runs.lease_hash = :lease_hash")


@query(LeaseRows)
def lease_by_run(db: Dialect, *, run: RunId) -> str:
    return _lease_rows("runs.id = :run")


@query(CardProgress)
def card_progress(db: Dialect) -> str:
    return f"SELECT {columns(CardProgress, 'cards')} FROM cards ORDER BY id"


@query(RequestId)
def last_request(db: Dialect) -> str:
    return "SELECT id FROM requests ORDER BY id DESC LIMIT 1"


@query(RequestId)
def next_request(db: Dialect, *, floor: int) -> str:
    """An unused id above `floor`. Once a request has it, the database numbers later ones from there."""
    if db == "sqlite":
        return "SELECT max(max(id), :floor) + 1 FROM requests"
    ids = "pg_get_serial_sequence('requests', 'id')"
    return f"SELECT setval({ids}, greatest(nextval({ids}), CAST(:floor AS BIGINT) + 1))"


@query(NoneType)
def renumber_request(db: Dialect, *, old: RequestId, new: RequestId) -> str:
    return "UPDATE requests SET id = :new WHERE id = :old"


@query(CardId)
def begun_cards(db: Dialect, *, board: BoardId, repo: str | None, limit: int) -> str:
    """A board's newest open cards that have had a lease. With `repo`, only those filed in that repository."""
    return f"""
        SELECT id FROM cards
        WHERE board_id = :board AND status = 'open' {"AND repo = :repo" if repo else ""}
            AND EXISTS (SELECT 1 FROM runs WHERE runs.card_id = cards.id)
        ORDER BY id DESC LIMIT :limit"""


@query(str)
def brief(db: Dialect, *, run: RunId) -> str:
    return "SELECT brief FROM runs WHERE id = :run"


@query(str)
def card_body(db: Dialect, *, card: CardId) -> str:
    return "SELECT body FROM cards WHERE id = :card"


@query(CardWithBody)
def card_with_body(db: Dialect, *, key: str) -> str:
    return f"SELECT {columns(CardWithBody, 'cards')} FROM cards WHERE key = :key"


@query(CardWithBody)
def locked_card(db: Dialect, *, card: CardId) -> str:
    return f"SELECT {columns(CardWithBody, 'cards')} FROM cards WHERE id = :card {locking(db)}"


@query(TrackState)
def tracks_of(db: Dialect, *, card: CardId) -> str:
    return f"SELECT id, stage, status, wait, item FROM visits WHERE card_id = :card AND {LIVE}"


@query(CardId)
def cards_with_track(db: Dialect, *, board: BoardId, status: TrackStatus) -> str:
    """The cards that have a track in this status, which must not be `ready`."""
    return f"SELECT card_id FROM visits WHERE board_id = :board AND status = :status AND {BUSY}"


@query(NoneType)
def set_track_repo(db: Dialect, *, board: BoardId, stage: str, own: bool, repo: str | None) -> str:
    """Give a stage's tracks the stage's `own` repository, or else each card's."""
    value = ":repo" if own else "(SELECT cards.repo FROM cards WHERE cards.id = visits.card_id)"
    return f"UPDATE visits SET repo = {value} WHERE board_id = :board AND stage = :stage AND {LIVE}"


@query(Head)
def last_event(db: Dialect, *, stream: str) -> str:
    return "SELECT seq, hash FROM events WHERE stream = :stream ORDER BY seq DESC LIMIT 1"


@query(EventRow)
def events_after(db: Dialect, *, stream: str, after: int, limit: int) -> str:
    return f"""
        SELECT {columns(EventRow, "events")} FROM events
        WHERE stream = :stream AND seq > :after ORDER BY seq LIMIT :limit"""


@query(Count)
def board_counts(db: Dialect, *, board: BoardId) -> str:
    return """
        SELECT stage, status, CAST(sum(n) AS BIGINT) AS n FROM counts
        WHERE board_id = :board GROUP BY stage, status"""


@query(str)
def connector_stamps(db: Dialect) -> str:
    return "SELECT stamp FROM connectors ORDER BY id"


@query(str)
def memory_keys(db: Dialect, *, plugin: str, prefix: str) -> str:
    """The keys with a prefix. PostgreSQL reads only those if the database's collation is C."""
    if db == "postgresql":
        return f"SELECT key FROM memory WHERE plugin = :plugin AND starts_with(key, :prefix) {REPLAN}"
    # No UTF-8 text has the byte FF.
    return "SELECT key FROM memory WHERE plugin = :plugin AND key >= :prefix AND key < :prefix || x'ff'"


@query(SourceRow)
def sources_of(db: Dialect, *, board: BoardId, items: list[str]) -> str:
    # Given IN, PostgreSQL reads all of the board's rows and joins them with the list.
    among = "IN {}" if db == "sqlite" else "= ANY(ARRAY{})"
    return f"""
        SELECT {columns(SourceRow, "sources")} FROM sources
        WHERE board_id = :board AND item {among.format(listed(db, "items", "TEXT"))}"""


@query(CardId)
def next_started_source(db: Dialect, *, board: BoardId, watch: str, connector: str, after: int) -> str:
    """The first started card after an id whose item is open. Written so, it reads only cards that have a source."""
    return f"""
        SELECT card_id FROM sources
        WHERE card_id > :after AND finished = 0 AND watch = :watch AND connector = :connector AND (
            SELECT cards.board_id = :board AND {OPEN} AND backlog = 0 AND external_id IS NOT NULL
            FROM cards WHERE cards.id = sources.card_id)
        ORDER BY card_id LIMIT 1 {REPLAN}"""


@query(str)
def any_blob(db: Dialect) -> str:
    return "SELECT digest FROM blobs LIMIT 1"


@query(Evidence)
def evidence(db: Dialect) -> str:
    """The handoffs that may refer to archived files."""
    return """
        SELECT handoffs.observed, cards.ended_at
        FROM handoffs JOIN visits ON visits.id = handoffs.visit_id JOIN cards ON cards.id = visits.card_id
        WHERE handoffs.observed LIKE '%"digest":%'"""


@query(CheckedVisit)
def with_tests(db: Dialect) -> str:
    """The visits whose checks may have results for single tests."""
    return """
        SELECT visits.checks, cards.ended_at FROM visits JOIN cards ON cards.id = visits.card_id
        WHERE visits.checks LIKE '%"outcomes":%'"""


@query(str)
def logged_checks(db: Dialect) -> str:
    """The sealed part of each event about checks, which has the digests of their results."""
    return "SELECT texts FROM events WHERE kind = 'checked' AND texts IS NOT NULL"


@query(int)
def blob_size(db: Dialect, *, digest: str) -> str:
    return "SELECT length(content) FROM blobs WHERE digest = :digest"


@query(NoneType)
def drop_old_pages(db: Dialect, *, now: float) -> str:
    return "DELETE FROM pages WHERE expires_at < :now"


@query(str)
def page_text(db: Dialect, *, handle: str, owner: str, start: int, limit: int) -> str:
    return "SELECT substr(text, :start, :limit) FROM pages WHERE handle = :handle AND owner = :owner"


@query(CardId)
def depends_on(db: Dialect, *, card: CardId, on: CardId) -> str:
    """One row if `card` depends on `on`, directly or through other cards."""
    return """
        WITH RECURSIVE reach(on_id) AS (
            SELECT on_id FROM dependencies WHERE card_id = :card
            UNION SELECT dependencies.on_id FROM dependencies, reach WHERE dependencies.card_id = reach.on_id
        )
        SELECT on_id FROM reach WHERE on_id = :on LIMIT 1"""


@query(Dependency)
def dependencies_of(db: Dialect, *, card: CardId) -> str:
    """Everything that a card waits for. For an epic, that includes its children."""
    return """
        SELECT cards.id, cards.key, cards.status, cards.landed, cards.has_dependencies, cards.backlog,
            dependencies.kind
        FROM cards, dependencies
        WHERE dependencies.card_id = :card AND cards.id = dependencies.on_id ORDER BY cards.id"""


@query(InboxRequest)
def inbox(db: Dialect, *, boards: list[BoardId] | None, kind: str | None, after: int, limit: int) -> str:
    """Open requests, oldest first. None means any board, or any kind."""
    of_kind = "" if kind is None else "AND requests.kind = :kind"
    on_boards = "" if boards is None else f"AND requests.board_id IN {listed(db, 'boards', 'BIGINT')}"
    return f"""
        SELECT {columns(RequestRow, "requests")}, cards.key AS card, cards.title
        FROM requests LEFT JOIN cards ON cards.id = requests.card_id
        WHERE requests.{OPEN} AND requests.id > :after {of_kind} {on_boards}
        ORDER BY requests.id LIMIT :limit"""


@query(JobRow)
def due_job(
    db: Dialect,
    *,
    now: float,
    skip: list[JobKind],
    card: CardId | None,
    periodic: list[str],
    checks: list[CardId],
    landing: list[CardId],
    lock: bool,
) -> str:
    """Of periodic jobs, only those with these keys. No checks, and no landing, on a board of one of those cards."""
    elsewhere = "".join(
        f"""
        AND (kind <> '{kind}' OR (SELECT board_id FROM cards WHERE id = jobs.card_id)
            NOT IN (SELECT board_id FROM cards WHERE id IN {listed(db, kind, "BIGINT")}))"""
        for kind in ("checks", "landing")
    )
    return f"""
        SELECT {columns(JobRow, "jobs")} FROM jobs
        WHERE due <= :now AND kind NOT IN {listed(db, "skip", "TEXT")} {"" if card is None else "AND card_id = :card"}
        AND (kind <> 'periodic' OR key IN {listed(db, "periodic", "TEXT")}) {elsewhere}
        ORDER BY due LIMIT 1 {locking(db, "FOR UPDATE SKIP LOCKED") if lock else ""}"""


@query(JobRow)
def leased_jobs(db: Dialect, *, now: float, until: float) -> str:
    return f"SELECT {columns(JobRow, 'jobs')} FROM jobs WHERE due > :now AND due <= :until AND holder IS NOT NULL"


@query(OverdueJob)
def overdue_jobs(db: Dialect, *, before: float, kinds: list[JobKind], limit: int) -> str:
    return f"""
        SELECT jobs.kind, cards.key, cards.board_id FROM jobs JOIN cards ON cards.id = jobs.card_id
        WHERE jobs.due <= :before AND jobs.kind IN {listed(db, "kinds", "TEXT")}
        ORDER BY jobs.due LIMIT :limit"""


@cache
def _heads(stages: int, by_repo: bool, each: int) -> str:
    """The first `each` claimable tracks of every stage, after the position `:rank`, `:position`."""
    return " UNION ALL ".join(
        f"""
        SELECT rank, position, card_id FROM (
            SELECT rank, position, card_id FROM visits
            WHERE board_id = :boards{index} AND stage = :stages{index} AND {CLAIMABLE} AND due <= :now
                AND (rank, position) > (:rank, :position) {"AND (repo IS NULL OR repo = :repo)" if by_repo else ""}
            ORDER BY rank, position LIMIT {each}
        ) AS head{index}"""
        for index in range(stages)
    )


@query(QueuePosition)
def queue_heads(
    db: Dialect,
    *,
    boards: tuple[BoardId, ...],
    stages: tuple[str, ...],
    now: float,
    rank: int,
    position: float,
    by_repo: bool,
    repo: str | None,
) -> str:
    """The first claimable track of each stage. `boards` holds the board of each of `stages`."""
    return _heads(len(stages), by_repo, 1)


@query(QueuedCard)
def first_free_card(
    db: Dialect,
    *,
    boards: tuple[BoardId, ...],
    stages: tuple[str, ...],
    now: float,
    rank: int,
    position: float,
    by_repo: bool,
    repo: str | None,
) -> str:
    """Lock the first card in the queue that no other transaction has locked. PostgreSQL only."""
    return f"""
        SELECT free.*, heads.rank, heads.position AS queued_at
        FROM ({_heads(len(stages), by_repo, 32)} ORDER BY rank, position) AS heads
        JOIN LATERAL (
            SELECT {columns(CardWithBody, "cards")} FROM cards WHERE cards.id = heads.card_id
            FOR NO KEY UPDATE OF cards SKIP LOCKED
        ) AS free ON true LIMIT 1"""
