//! Where the portal may listen, and its TLS.

use std::path::Path;
use std::process::Command;

use eaves::config::Config;
use serde_json::json;

use crate::phone::token;
use crate::residence::Residence;

#[test]
fn beyond_loopback_the_portal_needs_tls() {
    let (everywhere, https) = ("listen = '0.0.0.0:8384'", "url = 'https://rooms.example.org'");
    let cases = [
        (String::new(), ""),
        ("url = 'http://localhost:8384/'".into(), ""),
        ("url = ' Rooms.Example.org '".into(), ""),
        (format!("{everywhere}\n{https}\nproxies = ['10.0.0.5']"), ""),
        (format!("{everywhere}\n{https}"), "warning: counts on a proxy"),
        (everywhere.into(), "error: links need the address"),
        ("listen = '127.0.0.1:0'".into(), "error: links need the address"),
        ("url = 'http://rooms.example.org'".into(), "error: needs TLS"),
        (format!("{everywhere}\nurl = 'http://localhost:8384'"), "error: needs TLS"),
        ("url = 'https://example.org/rooms'".into(), "error: no path"),
        ("push_hosts = ['http://push.example.org']".into(), "error: needs TLS"),
        ("push_hosts = ['*.example.org']".into(), "error: write a server's address"),
    ];
    for (keys, expected) in cases {
        let (severity, problems) =
            match Config::parse(Path::new("eaves.toml"), &format!("[portal]\n{keys}")) {
                Ok(loaded) => ("warning", loaded.warnings.to_string()),
                Err(problems) => ("error", problems.to_string()),
            };
        match expected.split_once(": ") {
            Some((wanted, words)) => {
                assert!(severity == wanted && problems.contains(words), "{keys}: {problems}")
            }
            None => assert_eq!(problems, "", "{keys}"),
        }
    }
}

#[test]
#[ignore = "needs openssl and curl"]
fn it_serves_its_own_tls_and_takes_a_renewed_certificate_without_a_restart() {
    let mut residence = Residence::new("");
    let url = format!("https://127.0.0.1:{}", residence.portal.port);
    let run = |residence: &Residence, line: &str| {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        let output =
            command.args(words).current_dir(residence.gateway.directory()).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };
    let issue = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
                 -subj /CN=portal -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
    run(&residence, issue).unwrap();
    let keys = format!("[portal]\nurl = '{url}'\ncert_file = 'cert.pem'\nkey_file = 'key.pem'");
    let config = std::fs::read_to_string(residence.gateway.path("eaves.toml")).unwrap();
    residence.gateway.write("eaves.toml", config.replace("[portal]", &keys));
    residence.run();

    let link = residence.invite("ada");
    assert!(link.starts_with(&url));
    let curl = "curl --noproxy * --silent --fail --include --cacert cert.pem";
    let body = json!({"token": token(&link)});
    let login = format!("{curl} -H content-type:application/json -d {body} {url}/api/login");
    let answer = run(&residence, &login).unwrap();
    assert!(answer.contains("set-cookie: __Host-eaves=") && answer.contains("Secure"), "{answer}");
    assert_eq!(run(&residence, &format!("{curl} {}", url.replace("https", "http"))), None);

    run(&residence, issue).unwrap();
    assert!(run(&residence, &format!("{curl} {url}")).unwrap().contains("<main"));
}
