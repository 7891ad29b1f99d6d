from dataclasses import replace

from playwright.sync_api import expect

from tests.support.boards import board
from tests.web.browser import serious_findings


def test_the_page_charts_times_rework_and_cost_by_stage(norns, page):
    norns.board(board("plan", "code"))
    page.goto("/stats")
    expect(page.get_by_text("b has no cards")).to_be_visible()
    norns.agent = replace(norns.agent, worker=True)
    card = norns.card()
    page.reload()
    expect(page.get_by_role("region", name="Cost")).to_contain_text("No run has reported")
    for usd, decide in ((1, norns.reject), (1, norns.approve), (0.5, norns.approve)):
        lease = norns.claim(card)
        norns.call("stage_report", lease=lease.lease, usage={"usd": usd})
        request = lease.submit()["request"]
        norns.advance(7200)
        decide(request)
    page.reload()

    def rows(chart):
        return page.get_by_role("region", name=chart).get_by_role("row")

    expect(page.locator(".figures b")).to_have_text(["6h", "2h", "100%", "$2.50"])
    expect(rows("Time at gates")).to_have_text(["plan 2h / 2h", "code 2h / 2h"])
    expect(rows("Rework")).to_have_text(["plan 1 of 2", "code 0 of 1"])
    assert [bar.get_attribute("width") for bar in rows("Cost").locator(".value").all()] == ["100.0%", "25.0%"]
    expect(page.get_by_role("img", name="1 done, median 6h")).to_be_visible()
    assert serious_findings(page) == []
    page.get_by_role("link", name="7 days").click()
    expect(page.get_by_text("b, all 1 card, created in the last 7 day(s)")).to_be_visible()


def test_the_api_refuses_a_window_beyond_its_limit(client):
    assert client.get("/api/boards/default/stats").json()["window"]["cards"] == 0
    assert client.get("/api/boards/default/stats?cards=999999").status_code == 400
