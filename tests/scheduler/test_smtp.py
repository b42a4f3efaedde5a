from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.headerregistry import Address

import pytest
import trustme
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import Raw

from jobyard.errors import Invalid, Unavailable
from jobyard.messages.codec import encode
from jobyard.messages.leases import Lease
from jobyard_scheduler.mail.message import Mail
from jobyard_scheduler.mail.sending import send_mail
from jobyard_scheduler.mail.settings import mail_settings
from tests.support.post_office import PostOffice

SENDER = {"JOBYARD_MAIL_FROM": "Jobyard Köln <jobs@yard.test>"}
AUTHORITY = trustme.CA()
CERTIFICATE = AUTHORITY.issue_cert("127.0.0.1")

# aiosmtpd uses a deprecated attribute of its own at each login.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


def mail(subject="Hello", text="Hello"):
    return Mail(to="ada@yard.test", subject=subject, text=text, date=datetime.now(UTC))


@pytest.fixture
async def office():
    office = PostOffice()
    yield office
    office.close()


@pytest.fixture
def send(office, tmp_path):
    AUTHORITY.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    lease = Lease(1, 1, "send_mail", Raw(encode(mail())), 1, 1, "nats:shop")

    def send(url, trusting=True):
        variables = {"JOBYARD_SMTP_URL": url.replace("HOST", f"127.0.0.1:{office.port}"), **SENDER}
        return send_mail(mail_settings(variables | {"JOBYARD_SMTP_CA_FILE": str(ca_file) * trusting}), lease)

    return send


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
async def test_the_password_goes_only_to_a_server_whose_certificate_is_trusted(office, send, scheme, caplog):
    await office.open(CERTIFICATE, implicit_tls=scheme == "smtps")
    with pytest.raises(Unavailable, match="certificate verify failed"):
        await send(f"{scheme}://ada:secret@HOST", trusting=False)
    assert office.logins == []

    await send(f"{scheme}://ada%40yard.test:s%2Fecret@HOST")
    await send(f"{scheme}://HOST")
    assert office.logins == [("ada@yard.test", "s/ecret", True)]
    assert [(each.encrypted, each["From"]) for each in office.mail] == [
        (True, SENDER["JOBYARD_MAIL_FROM"])
    ] * 2
    assert office.mail[0]["Message-ID"] == office.mail[1]["Message-ID"]

    with pytest.raises(Unavailable, match="refused the user and password") as refusal:
        await send(f"{scheme}://ada:wrong-secret@HOST")
    logged = [each.getMessage() for each in caplog.records if each.name.startswith("jobyard")]
    assert len(logged) == 2
    assert "ecret" not in f"{refusal.value} {logged}"


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
async def test_a_certificate_for_another_name_is_refused(office, send, scheme):
    await office.open(AUTHORITY.issue_cert("other.test"), implicit_tls=scheme == "smtps")
    with pytest.raises(Unavailable, match="mismatch"):
        await send(f"{scheme}://HOST")
    assert office.asked == []


async def test_a_server_without_tls_gets_no_password_and_mail_only_on_loopback_or_when_asked(office, send):
    await office.open()
    with pytest.raises(Unavailable, match="STARTTLS"):
        await send("smtp://ada:secret@HOST")
    assert (office.logins, office.asked) == ([], [])
    await send("smtp://HOST")
    await send("smtp://HOST?tls=off")
    assert [each.encrypted for each in office.mail] == [False, False]
    assert mail_settings({"JOBYARD_SMTP_URL": "smtp://mail.test", **SENDER}).encryption == "starttls"


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=400))
@example("a\r\nBcc: eve@elsewhere.test\r\n\r\nbody")
@example("=?utf-8?q?a=0D=0ABcc:_eve@elsewhere.test?=")
@example("a\u2028Bcc: eve@elsewhere.test\x85\x0b")
def test_any_text_stays_text_in_the_subject(text):
    raw = mail(f"Job: {text}", text).as_message(Address(addr_spec="jobs@yard.test")).as_bytes()
    read = message_from_bytes(raw, policy=policy.default)
    assert raw.isascii()
    assert read.keys() == [
        "From", "To", "Date", "Subject", "Message-ID", "Auto-Submitted", "Content-Type",
        "Content-Transfer-Encoding", "MIME-Version",
    ]  # fmt: skip
    assert "".join(read["Subject"].split()) == "Job:" + "".join(filter(str.isprintable, text)).replace(
        " ", ""
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("JOBYARD_SMTP_URL", url)
            for url in (
                "ada:hunter2@mail.test",
                "https://ada:hunter2@mail.test",
                "smtp://ada:hunter2/x@mail.test",
                "smtp://ada:123/hunter2@mail.test",
                "smtp://ada:hunter2@",
                "smtp://ada:hunter2@mail..test",
                "smtp://ada:hunter2@[::1",
                "smtp://hunter2@mail.test",
                "smtp://ada:hunter2@mail.test?tls=off",
                "smtp://mail.test?password=hunter2",
            )
        ),
        *(("JOBYARD_MAIL_FROM", each) for each in ("", "jobs", "a@x.test, b@x.test", "A\nBcc: <a@x.test>")),
        ("JOBYARD_SMTP_CA_FILE", "missing.pem"),
        ("JOBYARD_SMTP_CA_FILE", __file__),
    ],
)
def test_a_malformed_setting_is_refused_by_name_and_without_its_secret(name, value):
    with pytest.raises(Invalid, match=f"^{name} ") as refusal:
        mail_settings({"JOBYARD_SMTP_URL": "smtp://mail.test", **SENDER, name: value})
    assert "hunter2" not in str(refusal.value)
