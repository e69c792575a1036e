import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis.notices import Notice
from ansible_collections.podplay.tpu.plugins.module_utils.system import webhook

from tests.support.webhook import SERVICES, Webhook

PLAIN = Notice("ended", "The run r (big) of ada on p failed.", "train.py\nValueError: é", {"run": "r", "name": "big"})
MARKUP = (
    "<!channel> <users/all> <@1> @everyone <at>Ada</at> &lt; *a* _b_ ~c~ ||d|| [e](http://f) <http://g|h> :tada: ``` ` "
    "{{DATE(2026-01-01T00:00:00Z)}} \x1b[31m \udcff"
)


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    monkeypatch.setattr(webhook, "_PAUSES", (0, 0, 0))


@pytest.mark.parametrize(
    ("statuses", "why", "tries"),
    [
        ((503, 429), None, 3),
        ((500,) * 9, "the webhook answered 500 Internal Server Error", 4),
        ((404,), "the webhook answered 404 Not Found", 1),
        ((302,), "the webhook answered 302 Found", 1),
    ],
)
def test_only_what_may_pass_is_tried_again(statuses, why, tries):
    with Webhook(*statuses) as hook:
        assert webhook.post(hook.url, PLAIN) == why
    text = "The run r (big) of ada on p failed.\n```\ntrain.py\nValueError: é\n```"
    assert hook.bodies == [{"text": text, "event": "ended", "run": "r", "name": "big"}] * tries


def test_a_bad_url_raises_nothing_and_is_not_quoted(tmp_path):
    with Webhook() as closed:
        pass
    for url in ("hunter2", tmp_path.as_uri(), f"{closed.url} x", "http://127.0.0.1:x/", "http://["):
        assert "malformed" in (why := webhook.post(url, PLAIN)) and url not in why
    assert "ConnectionRefusedError" in (why := webhook.post(closed.url, PLAIN)) and closed.url not in why


@pytest.mark.parametrize("service", SERVICES)
def test_each_service_shows_a_notice_as_text_however_long_it_is(service):
    fillers = ["", MARKUP, "x" * 9000, "🙂" * 9000, "<@" * 9000, "é\n" * 9000, "* " * 9000]
    with Webhook(service=service) as hook:
        for filler in fillers:
            notice = PLAIN._replace(headline=f"The run ({filler}) failed.", details=f"train.py\n{filler}\nValueError")
            assert webhook.post(hook.url, notice) is None
        assert webhook.post(hook.url, PLAIN._replace(details="")) is None
    assert hook.unshown == []
    assert hook.shown.pop() == PLAIN.headline
    for shown in hook.shown:
        assert shown.startswith("The run (") and all(word in shown for word in ("failed.", "train.py", "ValueError"))
    assert "*a* _b_ ~c~ ||d|| [e](http://f)" in hook.shown[1]


@pytest.mark.parametrize("service", ["google-chat", "discord", "teams", "ntfy"])
def test_these_services_cannot_show_the_whole_json(service):
    with Webhook(service=service) as hook:
        why = webhook.post(hook.url.replace(service, "json"), PLAIN)
    assert (hook.shown, bool(why)) == ([], service in ("google-chat", "discord"))


def test_discord_is_asked_to_confirm_and_keeps_the_urls_own_query():
    with Webhook(service="discord") as hook:
        webhook.post(hook.url.replace("#", "/slack?thread_id=7#"), PLAIN)
    assert hook.paths == ["/hook/hunter2?thread_id=7&wait=true"]


@pytest.mark.parametrize(
    ("place", "key"),
    [
        ("hooks.slack.com/services/T/B/x", "slack"),
        ("hooks.slack.com/triggers/T/1/x", "json"),
        ("CHAT.googleapis.com:443/v1/spaces/A/messages?key=k&token=t", "google-chat"),
        ("discord.com/api/webhooks/1/x", "discord"),
        ("canary.discordapp.com/api/v10/webhooks/1/x/slack", "discord"),
        ("prod-15.uksouth.logic.azure.com:443/workflows/1/triggers/manual/paths/invoke?sig=x", "teams"),
        ("a.b.environment.api.powerplatform.com/powerautomate/automations/direct/workflows/1", "teams"),
        ("ntfy.sh/topic", "ntfy"),
        ("ntfy.example.org/topic?auth=x", "ntfy"),
        ("ntfy.sh/topic?tpl=yes&m={{.state}}", "json"),
        ("push.example.org/topic#ntfy", "ntfy"),
        ("chat.googleapis.com.example.org/discord.com/api/webhooks/#other", "json"),
    ],
)
def test_a_url_tells_its_receiver(place, key):
    """Nothing is sent to these."""
    assert webhook.receiver_of(f"https://{place}") is webhook.RECEIVERS[key]
