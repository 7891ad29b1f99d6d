"""The first format."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TRIGGERS = {
    "sqlite": [
        (
            "CREATE VIRTUAL TABLE search USING fts5(terms, content='', tokenize='ascii', detail=none, "
            "columnsize=0)"
        ),
        "INSERT INTO search (search, rank) VALUES ('pgsz', 900)",
        (
            "CREATE TRIGGER index_new_card AFTER INSERT ON cards BEGIN INSERT INTO search (rowid, terms) VALUES"
            " (NEW.id, NEW.terms); END"
        ),
        (
            "CREATE TRIGGER index_changed_card AFTER UPDATE OF terms ON cards BEGIN INSERT INTO search (search,"
            " rowid, terms) VALUES ('delete', OLD.id, OLD.terms);INSERT INTO search (rowid, terms) VALUES "
            "(NEW.id, NEW.terms); END"
        ),
        (
            "CREATE TRIGGER count_new_visit AFTER INSERT ON visits BEGIN INSERT INTO counts SELECT "
            "NEW.board_id, NEW.stage, NEW.status, 0, 1 WHERE NEW.ended_at IS NULL ON CONFLICT (board_id, stage,"
            " status, slot) DO UPDATE SET n = counts.n + excluded.n; END"
        ),
        (
            "CREATE TRIGGER count_changed_visit AFTER UPDATE OF status, stage ON visits BEGIN INSERT INTO "
            "counts SELECT OLD.board_id, OLD.stage, OLD.status, 0, -1 WHERE OLD.ended_at IS NULL ON CONFLICT "
            "(board_id, stage, status, slot) DO UPDATE SET n = counts.n + excluded.n;INSERT INTO counts SELECT "
            "NEW.board_id, NEW.stage, NEW.status, 0, 1 WHERE NEW.ended_at IS NULL ON CONFLICT (board_id, stage,"
            " status, slot) DO UPDATE SET n = counts.n + excluded.n; END"
        ),
        (
            "CREATE TRIGGER count_new_card AFTER INSERT ON cards BEGIN INSERT INTO counts SELECT NEW.board_id, "
            "'', NEW.status, 0, 1 WHERE NEW.status <> 'open' ON CONFLICT (board_id, stage, status, slot) DO "
            "UPDATE SET n = counts.n + excluded.n; END"
        ),
        (
            "CREATE TRIGGER count_changed_card AFTER UPDATE OF status ON cards BEGIN INSERT INTO counts SELECT "
            "OLD.board_id, '', OLD.status, 0, -1 WHERE OLD.status <> 'open' ON CONFLICT (board_id, stage, "
            "status, slot) DO UPDATE SET n = counts.n + excluded.n;INSERT INTO counts SELECT NEW.board_id, '', "
            "NEW.status, 0, 1 WHERE NEW.status <> 'open' ON CONFLICT (board_id, stage, status, slot) DO UPDATE "
            "SET n = counts.n + excluded.n; END"
        ),
    ],
    "postgresql": [
        (
            "CREATE FUNCTION words(text) RETURNS text[] LANGUAGE plpgsql IMMUTABLE STRICT COST 500 AS "
            "$$BEGIN RETURN string_to_array($1, ' '); END$$"
        ),
        "CREATE INDEX cards_search ON cards USING gin (words(terms))",
        (
            "CREATE FUNCTION count_new_visit() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO counts "
            "SELECT NEW.board_id, NEW.stage, NEW.status, mod(pg_backend_pid(), 61), 1 WHERE NEW.ended_at IS "
            "NULL ON CONFLICT (board_id, stage, status, slot) DO UPDATE SET n = counts.n + excluded.n; RETURN "
            "NULL; END$$; CREATE TRIGGER count_new_visit AFTER INSERT ON visits FOR EACH ROW EXECUTE FUNCTION "
            "count_new_visit()"
        ),
        (
            "CREATE FUNCTION count_changed_visit() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO "
            "counts SELECT OLD.board_id, OLD.stage, OLD.status, mod(pg_backend_pid(), 61), -1 WHERE "
            "OLD.ended_at IS NULL ON CONFLICT (board_id, stage, status, slot) DO UPDATE SET n = counts.n + "
            "excluded.n;INSERT INTO counts SELECT NEW.board_id, NEW.stage, NEW.status, mod(pg_backend_pid(), "
            "61), 1 WHERE NEW.ended_at IS NULL ON CONFLICT (board_id, stage, status, slot) DO UPDATE SET n = "
            "counts.n + excluded.n; RETURN NULL; END$$; CREATE TRIGGER count_changed_visit AFTER UPDATE OF "
            "status, stage ON visits FOR EACH ROW EXECUTE FUNCTION count_changed_visit()"
        ),
        (
            "CREATE FUNCTION count_new_card() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO counts "
            "SELECT NEW.board_id, '', NEW.status, mod(pg_backend_pid(), 61), 1 WHERE NEW.status <> 'open' ON "
            "CONFLICT (board_id, stage, status, slot) DO UPDATE SET n = counts.n + excluded.n; RETURN NULL; "
            "END$$; CREATE TRIGGER count_new_card AFTER INSERT ON cards FOR EACH ROW EXECUTE FUNCTION "
            "count_new_card()"
        ),
        (
            "CREATE FUNCTION count_changed_card() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO "
            "counts SELECT OLD.board_id, '', OLD.status, mod(pg_backend_pid(), 61), -1 WHERE OLD.status <> "
            "'open' ON CONFLICT (board_id, stage, status, slot) DO UPDATE SET n = counts.n + excluded.n;INSERT "
            "INTO counts SELECT NEW.board_id, '', NEW.status, mod(pg_backend_pid(), 61), 1 WHERE NEW.status <> "
            "'open' ON CONFLICT (board_id, stage, status, slot) DO UPDATE SET n = counts.n + excluded.n; RETURN"
            " NULL; END$$; CREATE TRIGGER count_changed_card AFTER UPDATE OF status ON cards FOR EACH ROW "
            "EXECUTE FUNCTION count_changed_card()"
        ),
    ],
}


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def upgrade() -> None:
    op.create_table(
        "blobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="blobs_pkey"),
        sa.UniqueConstraint("digest", name="blobs_digest_key"),
    )
    op.create_table(
        "boards",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("prefix", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("last_number", sa.BigInteger(), nullable=False),
        sa.Column("repo", sa.Text()),
        sa.Column("source", sa.Text()),
        sa.Column("paused", sa.Integer(), nullable=False),
        sa.Column("holds", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="boards_pkey"),
        sa.UniqueConstraint("name", name="boards_name_key"),
        sa.UniqueConstraint("prefix", name="boards_prefix_key"),
    )
    op.create_table(
        "calls",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=False),
        sa.Column("args", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("message", sa.Text()),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="calls_pkey"),
    )
    op.create_index("calls_run", "calls", ["run_id"], **_where("run_id IS NOT NULL"))
    op.create_table(
        "connectors",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("secrets", sa.Text()),
        sa.Column("pinned", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="connectors_pkey"),
        sa.UniqueConstraint("name", name="connectors_name_key"),
    )
    op.create_table(
        "counts",
        sa.Column("board_id", ID, autoincrement=False, nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("slot", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("n", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("board_id", "stage", "status", "slot", name="counts_pkey"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("stream", sa.Text(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="events_pkey"),
        sa.UniqueConstraint("stream", "seq", name="events_stream_seq_key"),
    )
    op.create_table(
        "memory",
        sa.Column("id", ID, nullable=False),
        sa.Column("plugin", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="memory_pkey"),
        sa.UniqueConstraint("plugin", "key", name="memory_plugin_key_key"),
    )
    op.create_table(
        "pages",
        sa.Column("id", ID, nullable=False),
        sa.Column("handle", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pages_pkey"),
        sa.UniqueConstraint("handle", name="pages_handle_key"),
    )
    op.create_index("pages_expiry", "pages", ["expires_at"])
    op.create_table(
        "tokens",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("boards", sa.Text()),
        sa.Column("worker", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.Column("revoked_at", sa.Double()),
        sa.PrimaryKeyConstraint("id", name="tokens_pkey"),
        sa.UniqueConstraint("hash", name="tokens_hash_key"),
    )
    op.create_index("tokens_name", "tokens", ["name"], unique=True, **_where("revoked_at IS NULL"))
    op.create_table(
        "users",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("roles", sa.Text(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("locked_until", sa.Double(), nullable=False),
        sa.Column("removed_at", sa.Double()),
        sa.PrimaryKeyConstraint("id", name="users_pkey"),
        sa.UniqueConstraint("name", name="users_name_key"),
    )
    op.create_table(
        "cards",
        sa.Column("id", ID, nullable=False),
        sa.Column("board_id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("external_id", sa.Text()),
        sa.Column("repo", sa.Text()),
        sa.Column("parent_id", ID),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("has_dependencies", sa.Integer(), nullable=False),
        sa.Column("rounds", sa.Integer(), nullable=False),
        sa.Column("counted_from", sa.BigInteger(), nullable=False),
        sa.Column("spent", sa.Text()),
        sa.Column("holds", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("terms", sa.Text(), nullable=False),
        sa.CheckConstraint("status = 'open' OR status = 'done' OR status = 'cancelled'", name="cards_status"),
        sa.ForeignKeyConstraint(["board_id"], ["boards.id"], name="cards_board_id_fkey"),
        sa.ForeignKeyConstraint(["parent_id"], ["cards.id"], name="cards_parent_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="cards_pkey"),
        sa.UniqueConstraint("key", name="cards_key_key"),
    )
    op.create_index("cards_board", "cards", ["board_id", "id"])
    op.create_index("cards_board_status", "cards", ["board_id", "status", "id"])
    op.create_index(
        "cards_external",
        "cards",
        ["board_id", "external_id"],
        unique=True,
        **_where("external_id IS NOT NULL"),
    )
    op.create_index("cards_parent", "cards", ["parent_id"], **_where("parent_id IS NOT NULL"))
    op.create_table(
        "keys",
        sa.Column("id", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("public", sa.Text(), nullable=False),
        sa.Column("salt", sa.Text(), nullable=False),
        sa.Column("wrapped", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("retired_at", sa.Double()),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="keys_user_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="keys_pkey"),
        sa.UniqueConstraint("public", name="keys_public_key"),
    )
    op.create_index("keys_current", "keys", ["user_id"], unique=True, **_where("retired_at IS NULL"))
    op.create_table(
        "revisions",
        sa.Column("id", ID, nullable=False),
        sa.Column("board_id", ID, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("needs", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["board_id"], ["boards.id"], name="revisions_board_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="revisions_pkey"),
        sa.UniqueConstraint("board_id", "revision", name="revisions_board_id_revision_key"),
    )
    op.create_table(
        "dependencies",
        sa.Column("id", ID, nullable=False),
        sa.Column("card_id", ID, nullable=False),
        sa.Column("on_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="dependencies_card_id_fkey"),
        sa.ForeignKeyConstraint(["on_id"], ["cards.id"], name="dependencies_on_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="dependencies_pkey"),
        sa.UniqueConstraint("card_id", "on_id", name="dependencies_card_id_on_id_key"),
    )
    op.create_index("dependencies_on", "dependencies", ["on_id"])
    op.create_table(
        "jobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("card_id", ID),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("holder", sa.Text()),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="jobs_card_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="jobs_pkey"),
        sa.UniqueConstraint("key", name="jobs_key_key"),
    )
    op.create_index("jobs_due", "jobs", ["due"])
    op.create_table(
        "links",
        sa.Column("id", ID, nullable=False),
        sa.Column("card_id", ID, nullable=False),
        sa.Column("stage", sa.Text()),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("ref", sa.Text(), nullable=False),
        sa.Column("url", sa.Text()),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="links_card_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="links_pkey"),
        sa.UniqueConstraint("card_id", "kind", "ref", name="links_card_id_kind_ref_key"),
    )
    op.create_table(
        "sessions",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("key_id", ID, nullable=False),
        sa.Column("wrapped", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name="sessions_key_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="sessions_pkey"),
        sa.UniqueConstraint("hash", name="sessions_hash_key"),
    )
    op.create_table(
        "visits",
        sa.Column("id", ID, nullable=False),
        sa.Column("card_id", ID, nullable=False),
        sa.Column("board_id", ID, nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("repo", sa.Text()),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("entered_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("outcome", sa.Text()),
        sa.Column("superseded", sa.Integer(), nullable=False),
        sa.Column("handoff_id", sa.BigInteger()),
        sa.Column("back_from", sa.BigInteger()),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.Column("writes", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("admitted", sa.Integer(), nullable=False),
        sa.Column("gated", sa.Integer(), nullable=False),
        sa.Column("went", sa.Text()),
        sa.Column("wait", sa.Text()),
        sa.Column("findings", sa.Text()),
        sa.Column("feedback", sa.Text()),
        sa.Column("checks", sa.Text()),
        sa.CheckConstraint("(status = 'ended') = (ended_at IS NOT NULL)", name="visits_ended"),
        sa.CheckConstraint(
            "status = 'ready' OR status = 'blocked' OR status = 'claimed' OR status = 'checking' OR status = "
            "'waiting_approval' OR status = 'waiting_answer' OR status = 'waiting_join' OR status = 'waiting' "
            "OR status = 'escalated' OR status = 'ended'",
            name="visits_status",
        ),
        sa.ForeignKeyConstraint(["board_id"], ["boards.id"], name="visits_board_id_fkey"),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="visits_card_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="visits_pkey"),
    )
    op.create_index(
        "visits_busy",
        "visits",
        ["board_id", "status", "card_id"],
        **_where("status NOT IN ('ready', 'ended')"),
    )
    op.create_index("visits_card", "visits", ["card_id"])
    op.create_index(
        "visits_one_track", "visits", ["card_id", "stage"], unique=True, **_where("ended_at IS NULL")
    )
    op.create_index(
        "visits_queue",
        "visits",
        ["board_id", "stage", "rank", "card_id"],
        **_where("status IN ('ready', 'claimed')"),
    )
    op.create_index("visits_stage", "visits", ["board_id", "stage", "card_id"], **_where("ended_at IS NULL"))
    op.create_table(
        "requests",
        sa.Column("id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("board_id", ID),
        sa.Column("card_id", ID),
        sa.Column("visit_id", ID),
        sa.Column("stage", sa.Text()),
        sa.Column("opened_by", sa.Text(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("closed_at", sa.Double()),
        sa.Column("shown", sa.Text(), nullable=False),
        sa.Column("decision", sa.Text()),
        sa.CheckConstraint(
            "kind = 'gate' OR kind = 'write' OR kind = 'proposal' OR kind = 'question' OR kind = 'escalation' "
            "OR kind = 'hold'",
            name="requests_kind",
        ),
        sa.CheckConstraint(
            "status = 'open' OR status = 'approved' OR status = 'rejected' OR status = 'answered' OR status = "
            "'withdrawn'",
            name="requests_status",
        ),
        sa.ForeignKeyConstraint(["board_id"], ["boards.id"], name="requests_board_id_fkey"),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="requests_card_id_fkey"),
        sa.ForeignKeyConstraint(["visit_id"], ["visits.id"], name="requests_visit_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="requests_pkey"),
    )
    op.create_index("requests_card", "requests", ["card_id"])
    op.create_index(
        "requests_one_gate",
        "requests",
        ["visit_id"],
        unique=True,
        **_where("status = 'open' AND kind = 'gate'"),
    )
    op.create_index("requests_open", "requests", ["id", "board_id", "kind"], **_where("status = 'open'"))
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("visit_id", ID, nullable=False),
        sa.Column("card_id", ID, nullable=False),
        sa.Column("lease_hash", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("outcome", sa.Text()),
        sa.Column("result", sa.Text()),
        sa.Column("workspace", sa.Text()),
        sa.Column("usage", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("brief", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="runs_card_id_fkey"),
        sa.ForeignKeyConstraint(["visit_id"], ["visits.id"], name="runs_visit_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="runs_pkey"),
        sa.UniqueConstraint("lease_hash", name="runs_lease_hash_key"),
    )
    op.create_index("runs_card", "runs", ["card_id"])
    op.create_index("runs_one_lease", "runs", ["visit_id"], unique=True, **_where("ended_at IS NULL"))
    op.create_table(
        "effects",
        sa.Column("id", ID, nullable=False),
        sa.Column("visit_id", ID, nullable=False),
        sa.Column("card_id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("request_id", ID),
        sa.Column("tool", sa.Text(), nullable=False),
        sa.Column("connector", sa.Text()),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("asked", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("sent_at", sa.Double()),
        sa.Column("args", sa.Text(), nullable=False),
        sa.Column("result", sa.Text()),
        sa.CheckConstraint(
            "status = 'held' OR status = 'approved' OR status = 'sending' OR status = 'unknown' OR status = "
            "'done' OR status = 'failed' OR status = 'dropped'",
            name="effects_status",
        ),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="effects_card_id_fkey"),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name="effects_request_id_fkey"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="effects_run_id_fkey"),
        sa.ForeignKeyConstraint(["visit_id"], ["visits.id"], name="effects_visit_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="effects_pkey"),
        sa.UniqueConstraint("visit_id", "digest", name="effects_visit_id_digest_key"),
    )
    op.create_table(
        "handoffs",
        sa.Column("id", ID, nullable=False),
        sa.Column("visit_id", ID, nullable=False),
        sa.Column("run_id", ID),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("recommendation", sa.Text()),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("data", sa.Text()),
        sa.Column("observed", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="handoffs_run_id_fkey"),
        sa.ForeignKeyConstraint(["visit_id"], ["visits.id"], name="handoffs_visit_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="handoffs_pkey"),
    )
    op.create_table(
        "outputs",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="outputs_run_id_fkey"),
        sa.PrimaryKeyConstraint("id", name="outputs_pkey"),
    )
    op.create_index("outputs_run", "outputs", ["run_id", "id"])
    connection = op.get_bind()
    for statement in TRIGGERS[connection.dialect.name]:
        connection.exec_driver_sql(statement)
