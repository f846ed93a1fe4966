//! E-mail, through aiosmtpd.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::buttons::{is_acknowledged, portal, request};
use crate::support::{Gateway, PATIENCE, Process, free_port, wait_for, wait_until};
use crate::{make_certificate, report, status, warm};

struct MailServer {
    mails: mpsc::Receiver<Value>,
    _process: Process,
}

impl MailServer {
    fn start(gateway: &Gateway, port: u16, mode: &str) -> MailServer {
        let mut python = Command::new("/usr/bin/python3");
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/webhooks/smtp_server.py"));
        python.args([&port.to_string(), mode, "server.pem", "server.key"]);
        let mut child =
            python.current_dir(gateway.directory()).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, (record, mails)) =
            (BufReader::new(child.stdout.take().unwrap()).lines(), mpsc::channel());
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|it| record.send(serde_json::from_str(&it).unwrap()))
        });
        let server = MailServer { mails, _process: Process(child) };
        server.next();
        server
    }

    #[track_caller]
    fn next(&self) -> Value {
        self.mails.recv_timeout(PATIENCE).expect("no mail came")
    }
}

fn email(scheme: &str, port: u16, keys: &str) -> String {
    format!(
        "[email]\nurl = '{scheme}://127.0.0.1:{port}'\nfrom = 'North Hall <eaves@example.org>'\n{keys}\n"
    )
}

/// An occupant with an address and the profile `warm`, which comes last.
fn occupant(name: &str) -> String {
    format!("[occupant.{name}]\nemail = '{name}@example.org'\n{}", warm(name))
}

fn error(gateway: &Gateway, occupant: &str) -> String {
    wait_for("it fails", || {
        status(gateway)["channels"][occupant]["email"]["error"].as_str().map(Into::into)
    })
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn an_alert_is_a_thread_of_text_and_html_whose_link_acknowledges() {
    let port = free_port();
    let ada = occupant("ada").replacen('\n', "\nname = 'Müller, \"Ada\"'\n", 1);
    let message = "message = \"<b>Büro</b> & more\\r\\nBcc: eve@example.org\"\n";
    let gateway =
        Gateway::start(&(email("smtp", port, "quiet = '0s'") + &portal() + &ada + message));
    let (server, client) = (MailServer::start(&gateway, port, "plain"), gateway.client(&[]));
    report(&client, "desk", 30);
    let raised = server.next();
    assert_eq!(raised["recipients"], json!(["ada@example.org"]));
    assert_eq!(raised["to"], r#""Müller, \"Ada\"" <ada@example.org>"#);
    assert_eq!(
        [&raised["from"], &raised["subject"]],
        ["North Hall <eaves@example.org>", "[north] Warm: desk"]
    );
    assert!(raised["bcc"].is_null() && raised["auto-submitted"] == "auto-generated");
    let [text, html] = ["plain", "html"].map(|part| raised[part].as_str().unwrap());
    assert!(
        text.starts_with("<b>Büro</b> & more  Bcc: eve@example.org\n\nAcknowledge or pause\n"),
        "{text}"
    );
    let link = text.lines().find(|line| line.starts_with("http://")).unwrap();
    assert!(
        html.contains("<p>&lt;b&gt;Büro&lt;/b&gt; &amp; more")
            && html.contains(&format!("href=\"{link}\""))
    );

    assert_eq!(request("GET", link), 200);
    assert!(!is_acknowledged(&gateway), "a scanner's visit does nothing");
    assert!(request("POST", &format!("{link}/acknowledge")) < 400 && is_acknowledged(&gateway));

    report(&client, "desk", 20);
    let cleared = server.next();
    assert_eq!([&cleared["in-reply-to"], &cleared["references"]], [&raised["message-id"]; 2]);
    assert_eq!(cleared["subject"], "Re: [north] Warm: desk");
    assert_eq!(
        cleared["plain"].as_str().unwrap().trim(),
        "Warm (cleared): desk reports temperature 20 °C."
    );
    report(&client, "desk", 30);
    let again = server.next();
    assert!(again["in-reply-to"].is_null() && again["message-id"] != raised["message-id"]);
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn an_outage_that_becomes_urgent_does_not_pass_for_the_same_mail() {
    let port = free_port();
    let profiles = ["normal", "urgent"].map(|priority| {
        format!("[[profile]]\nid = '{priority}'\noccupant = 'ada'\nsensor = '{priority}'\nwhen = 'not online'\npriority = '{priority}'\n")
    });
    let source = "[[source]]\nformat = 'zigbee2mqtt'\nstale_after = '4s'\n";
    let gateway =
        Gateway::start(&(email("smtp", port, "") + source + &occupant("ada") + &profiles.concat()));
    let (server, client) = (MailServer::start(&gateway, port, "plain"), gateway.client(&[]));
    client.publish("zigbee2mqtt/normal", r#"{"temperature":20}"#);
    std::thread::sleep(std::time::Duration::from_secs(2));
    client.publish("zigbee2mqtt/urgent", r#"{"temperature":20}"#);
    client.publish("zigbee2mqtt/bridge/state", "offline");
    let [first, second] = [server.next(), server.next()];
    assert_eq!(first["subject"], second["subject"]);
    assert_ne!(first["message-id"], second["message-id"]);
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn a_temporary_refusal_is_retried_and_a_final_one_reported_also_after_a_kill() {
    let port = free_port();
    let mut gateway =
        Gateway::start(&(email("smtp", port, "") + &occupant("later") + &occupant("nobody")));
    let client = gateway.client(&["eaves/notify/#"]);
    ["desk", "hall"].into_iter().for_each(|sensor| report(&client, sensor, 30));
    (0..4).for_each(|_| _ = client.next());
    assert!(error(&gateway, "later").contains("refused"));
    gateway.kill();

    let server = MailServer::start(&gateway, port, "plain");
    gateway.run();
    let mail = server.next();
    assert_eq!(
        [&mail["to"], &mail["subject"]],
        ["later@example.org", "north: 2 notifications, 2 raised"]
    );
    assert_eq!(error(&gateway, "nobody"), "the server answers 550 5.1.1 <the address> is unknown");
    let channel = |name: &str| status(&gateway)["channels"][name]["email"].take();
    wait_until("both are done", || {
        channel("later")["delivered"] == 2 && channel("nobody")["dropped"] == 2
    });
    assert!(status(&gateway)["troubles"].to_string().contains("the email of nobody is failing"));
    let outcomes = |name| {
        let log = String::from_utf8(gateway.output(&["log", "--json", "--occupant", name]).stdout)
            .unwrap();
        let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut outcomes = Vec::from_iter(
            entries.filter(|it| it["channel"] == "email").map(|it| it["outcome"].clone()),
        );
        outcomes.dedup();
        outcomes
    };
    wait_until("the log has both", || {
        outcomes("later") == ["failed", "delivered"] && outcomes("nobody") == ["failed", "dropped"]
    });
}

#[test]
#[ignore = "needs python3-aiosmtpd and openssl"]
fn tls_needs_a_trusted_server_and_a_wrong_password_loses_nothing() {
    for (scheme, mode) in [("smtp", "starttls"), ("smtps", "smtps")] {
        let port = free_port();
        let config = |authority: &str| {
            let keys = format!(
                "username = 'eaves'\npassword_file = 'password'\nca_file = '{authority}.pem'"
            );
            email(scheme, port, &keys) + &occupant("ada")
        };
        let mut gateway = Gateway::new(&config("other"));
        ["server", "other"].into_iter().for_each(|name| make_certificate(&gateway, name));
        gateway.write("password", "wrong");
        let server = MailServer::start(&gateway, port, mode);
        gateway.run();
        report(&gateway.client(&[]), "desk", 30);
        assert!(error(&gateway, "ada").contains("UnknownIssuer"));
        gateway.configure(&config("server"));
        wait_until("the login fails", || error(&gateway, "ada").contains("answers 535"));
        gateway.write("password", "sesame\n");
        assert_eq!(server.next()["logged_in"], true);
        let shown = String::from_utf8(gateway.output(&["occupant", "test", "ada"]).stdout).unwrap();
        assert_eq!(shown, "email: delivered\n  250 queued\n");
        assert!(!gateway.log().contains("sesame"));
    }
}

#[test]
#[ignore = "needs python3-aiosmtpd and openssl"]
fn nothing_is_sent_in_the_clear_where_starttls_is_required() {
    let port = free_port();
    let gateway = Gateway::new(&(email("smtp", port, "ca_file = 'server.pem'") + &occupant("ada")));
    make_certificate(&gateway, "server");
    let server = MailServer::start(&gateway, port, "plain");
    let shown = String::from_utf8(gateway.output(&["occupant", "test", "ada"]).stdout).unwrap();
    assert!(shown.contains("offers no STARTTLS") && server.mails.try_recv().is_err(), "{shown}");
}

#[test]
fn a_server_beyond_this_machine_must_have_tls_and_mistakes_are_named() {
    use eaves::config::{Config, Encryption};
    let read = |url: &str, keys: &str| {
        let text = format!("[email]\nurl = '{url}'\nfrom = 'a@example.org'\n{keys}");
        let loaded = Config::parse("eaves.toml".as_ref(), &text).map_err(|it| it.to_string());
        loaded.map(|it| it.config.email.map(|email| (email.encryption, email.port)).unwrap())
    };
    let login = "username = 'a'\npassword_env = 'HOME'";
    assert_eq!(read("smtp://mail.example", ""), Ok((Encryption::StartTls, 25)));
    assert_eq!(read("SMTP://localhost.example/", login), Ok((Encryption::StartTls, 587)));
    assert_eq!(read("smtps://mail.example", login), Ok((Encryption::Tls, 465)));
    assert_eq!(read("smtp://[::1]:2525", ""), Ok((Encryption::None, 2525)));
    for (url, keys, cause) in [
        ("mail.example:587", "", "write the server like"),
        ("smtp://a:hush@mail.example", "", "keep credentials out"),
        ("smtp://mail.example", "username = 'a'\npassword = 'hush'", "`password_file`"),
        (
            "smtp://mail.example",
            "[occupant.a]\nemail = 'a@b.example, c@d.example'",
            "several addresses",
        ),
        (
            "smtp://mail.example",
            "[occupant.a]\nemail = \"a@b.example\\nBcc: x\"",
            "not an e-mail address",
        ),
        ("smtp://mail.example", "[occupant.a]\nquiet_hours = '07:00-07:00'", "never end"),
        ("smtp://mail.example", "[occupant.a]\nlanguage = 'Klingon'", "like \"de\""),
    ] {
        let problems = read(url, keys).unwrap_err();
        assert!(problems.contains(cause) && !problems.contains("hush"), "{problems}");
    }
}
