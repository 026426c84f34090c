"""The page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.servers import served


def test_a_ranked_list_with_reasons(page, trained, recommender):
    with served(trained, token="sesame") as client:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(str(client.base_url))
        page.get_by_label("Token").fill("sesame")
        page.get_by_role("button", name="Continue").click()
        page.get_by_label("type_of_work").fill("photography")
        page.get_by_role("button", name="Recommend").click()
        expected = recommender.recommend({"type_of_work": "photography"}, explain=True)
        expect(page.locator("ol b")).to_have_text([f"freelancer_id {each}" for each in expected.freelancer_id])
        expect(page.locator(".reasons").first.locator("li")).to_have_text(expected.reasons[0])

        page.get_by_label("budget").fill("<b>lots</b>")
        page.get_by_role("button", name="Recommend").click()
        expect(page.get_by_role("alert")).to_have_text('request.budget: "<b>lots</b>" is not a number.')
        assert all(url.startswith(str(client.base_url)) for url in asked)


def test_a_price_with_a_tenure_slider(page, priced, pricer):
    record = {"company": "company 1", "title": "senior designer"}
    with served(priced) as client:
        page.goto(str(client.base_url))
        for name, value in record.items():
            page.get_by_label(name).fill(value)
        page.get_by_role("button", name="Price").click()
        quote = pricer.price(record).iloc[0]
        expect(page.locator("dd")).to_have_text(
            [
                f"{quote.market:,.0f}",
                f"{quote.tailored:,.0f}",
                f"{quote.delta:+,.0f}",
                f"{quote.low:,.0f} to {quote.high:,.0f}",
            ]
        )
        years = []
        for key in ("Home", "End"):
            page.get_by_role("slider").press(key)
            offer, shown = re.findall(r"\d[\d,.]*", page.locator("output").inner_text())
            years.append(float(shown))
            assert years[-1] == pytest.approx(
                pricer.price(record, [float(offer.replace(",", ""))]).iloc[0, -1], abs=0.051
            )
        assert years[0] < years[1]
