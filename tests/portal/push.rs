//! The browser's push, to a push server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use eaves::config::Config;
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::{Value, json};
use web_push_native::p256::SecretKey;

use crate::residence::{FROST, Residence, each};
use crate::support::{PATIENCE, wait_until};

const AUTH: [u8; 16] = [7; 16];

struct PushServer {
    url: String,
    /// Each request's lines, and its decrypted body.
    pushes: mpsc::Receiver<(Vec<String>, Value)>,
}

fn browser_key() -> SecretKey {
    SecretKey::from_slice(&[3; 32]).unwrap()
}

fn subscription(endpoint: &str) -> Value {
    let p256dh = BASE64.encode(browser_key().public_key().to_sec1_bytes());
    json!({"subscription": {"endpoint": endpoint, "keys": {"p256dh": p256dh, "auth": BASE64.encode(AUTH)}}})
}

impl PushServer {
    /// Answers with these statuses, and from then on with 201.
    fn start(statuses: &'static [u16]) -> PushServer {
        let (listener, (record, pushes)) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let statuses = statuses.iter().chain(std::iter::repeat(&201));
            for (mut stream, status) in listener.incoming().flatten().zip(statuses) {
                let mut reader = BufReader::new(&stream);
                let lines = reader.by_ref().lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let mut body = vec![0; header(&head, "content-length").parse().unwrap()];
                reader.read_exact(&mut body).unwrap();
                assert!(body.len() <= 4096);
                let plain = web_push_native::decrypt(body, &browser_key(), &AUTH.into()).unwrap();
                _ = write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n");
                _ = record.send((head, serde_json::from_slice(&plain).unwrap()));
            }
        });
        PushServer { url, pushes }
    }

    fn residence(&self, more: &str) -> Residence {
        Residence::start(&format!("push_hosts = ['{}']\n{FROST}{more}", self.url))
    }

    #[track_caller]
    fn next(&self) -> (Vec<String>, Value) {
        self.pushes.recv_timeout(PATIENCE).expect("nothing was pushed")
    }
}

fn header<'a>(head: &'a [String], name: &str) -> &'a str {
    head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).expect(name)
}

#[test]
fn only_the_known_services_and_the_listed_hosts_are_pushed_to() {
    let text = "[portal]\npush_hosts = ['push.example.org', 'http://127.0.0.1:9000']";
    let portal = Config::parse(Path::new("eaves.toml"), text).unwrap().config.portal.unwrap();
    let is_allowed = |endpoint: &str| portal.may_push_to(&endpoint.parse().unwrap());
    for endpoint in [
        "https://fcm.googleapis.com/fcm/send/a",
        "https://updates.push.services.mozilla.com:443/wpush/v2/a",
        "https://web.push.apple.com/a",
        "https://wns2-db5p.notify.windows.com/w/?token=a",
        "https://PUSH.example.org/a",
        "http://127.0.0.1:9000/a",
    ] {
        assert!(is_allowed(endpoint), "{endpoint}");
    }
    for endpoint in [
        "http://fcm.googleapis.com/a",
        "https://fcm.googleapis.com:8443/a",
        "https://storage.googleapis.com/a",
        "https://fcm.googleapis.com.example.com/a",
        "https://fcm.googleapis.com@example.com/a",
        "https://example.com\\@fcm.googleapis.com/a",
        "https://user@fcm.googleapis.com/a",
        "https://notpush.apple.com/a",
        "https://sub.push.example.org/a",
        "http://push.example.org/a",
        "http://127.0.0.1:9001/a",
        "https://10.0.0.1/a",
        "file:///a",
    ] {
        assert!(!is_allowed(endpoint), "{endpoint}");
    }
}

#[test]
fn a_push_is_signed_and_encrypted_and_its_button_acknowledges() {
    let (server, unlisted) = (PushServer::start(&[]), PushServer::start(&[]));
    let residence = server.residence(&format!("message = '{}'", "\\\"ü".repeat(490)));
    let phone = residence.phone_of("bo");
    assert_eq!(phone.post("push", subscription(&unlisted.url)).status, 422);
    let mut keyless = subscription(&server.url);
    keyless["subscription"]["keys"]["p256dh"] = json!("AAAA");
    assert_eq!(phone.post("push", keyless).status, 422);
    phone.ask("push", subscription(&format!("{}/bo", server.url)));
    residence.warm("desk-215", 2.0);

    let (head, push) = server.next();
    assert_eq!([&head[0], header(&head, "content-encoding")], ["POST /bo HTTP/1.1", "aes128gcm"]);
    assert_eq!([header(&head, "ttl"), header(&head, "urgency")], ["86400", "high"]);
    let vapid = header(&head, "authorization").strip_prefix("vapid t=").unwrap();
    let (jwt, key) = vapid.split_once(", k=").unwrap();
    assert_eq!(phone.settings()["push_key"], key);
    let ((signed, signature), decode) =
        (jwt.rsplit_once('.').unwrap(), |it| BASE64.decode(it).unwrap());
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, decode(key));
    key.verify(signed.as_bytes(), &decode(signature)).unwrap();
    let claims: Value = serde_json::from_slice(&decode(signed.split_once('.').unwrap().1)).unwrap();
    assert_eq!(claims["aud"], server.url);

    assert!(
        push["body"].as_str().unwrap().starts_with("\\\"ü") && push["is_urgent"] == true,
        "{push}"
    );
    let url = push["acknowledge"]["url"].as_str().unwrap();
    residence.portal.send(&format!("POST {}", &url[url.find("/alert/").unwrap()..]), &[], "");
    assert_eq!(phone.home()["raised"][0]["acknowledged"], true);
    residence.warm("desk-215", 20.0);
    let (next_head, ending) = server.next();
    assert_eq!(header(&next_head, "authorization"), header(&head, "authorization"));
    assert_eq!((&ending["tag"], &ending["acknowledge"]), (&push["tag"], &json!(null)));
    assert!(unlisted.pushes.try_recv().is_err());
}

#[test]
fn a_refused_push_waits_in_the_queue_across_a_kill() {
    let server = PushServer::start(&[503, 503]);
    let mut residence = server.residence("");
    residence.phone_of("bo").ask("push", subscription(&server.url));
    residence.warm("desk-215", 2.0);
    let (_, refused) = server.next();
    residence.gateway.kill();
    residence.run();
    assert_eq!(
        [server.next().1["tag"].clone(), server.next().1["tag"].clone()],
        [(); 2].map(|()| refused["tag"].clone())
    );
}

#[test]
fn a_push_whose_signature_is_refused_is_not_given_up() {
    let server = PushServer::start(&[401, 403, 403]);
    let residence = server.residence("");
    residence.phone_of("bo").ask("push", subscription(&server.url));
    residence.warm("desk-215", 2.0);
    let [first, .., taken] = [(); 4].map(|()| server.next().1);
    assert_eq!(taken["tag"], first["tag"]);
}

#[test]
fn an_expired_subscription_is_removed_and_a_phone_that_is_logged_out_gets_nothing() {
    let server = PushServer::start(&[410]);
    let residence = server.residence("");
    let [expired, lost, kept] = [(); 3].map(|()| residence.phone_of("bo"));
    expired.ask("push", subscription(&format!("{}/expired", server.url)));
    residence.warm("desk-215", 2.0);
    server.next();
    wait_until("it is removed", || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        each(&kept.settings()["devices"], "has_push") == json!([false, false, false])
    });
    lost.ask("push", subscription(&format!("{}/lost", server.url)));
    kept.ask("push", subscription(&format!("{}/kept", server.url)));
    let devices = lost.settings()["devices"].as_array().unwrap().clone();
    kept.ask(
        "logout",
        json!({"device": devices.iter().find(|it| it["is_this"] == true).unwrap()["id"]}),
    );
    for temperature in [20.0, 2.0] {
        residence.warm("desk-215", temperature);
        assert_eq!(server.next().0[0], "POST /kept HTTP/1.1");
    }
    assert!(server.pushes.try_recv().is_err());
}
