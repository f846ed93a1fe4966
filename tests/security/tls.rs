use std::process::Command;

use eaves::config::{ClientTls, Identity};

use crate::support::{Client, Gateway, Mosquitto, free_port};
use crate::{PROFILES, WARM, add_account, login};

/// Makes the authorities `ca` and `other`, and from `ca` the certificates `server` and `client`.
fn issue_certificates(gateway: &Gateway) {
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
                -addext subjectAltName=IP:127.0.0.1";
    for (name, signing) in [("ca", ""), ("other", ""), ("server", leaf), ("client", leaf)] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {signing}"
        );
        let mut openssl = Command::new("openssl");
        openssl.args(arguments.split_whitespace()).current_dir(gateway.directory());
        assert!(openssl.output().expect("openssl must be installed").status.success());
    }
}

#[test]
#[ignore = "needs mosquitto and openssl"]
fn the_gateway_shows_its_certificate_and_checks_the_brokers() {
    let (mut gateway, port) = (Gateway::new(""), free_port());
    issue_certificates(&gateway);
    let files = gateway.directory().display().to_string();
    let mosquitto = Mosquitto::start_with(&format!(
        "allow_anonymous true\nlistener {port} 127.0.0.1\nrequire_certificate true\n\
         cafile {files}/ca.pem\ncertfile {files}/server.pem\nkeyfile {files}/server.key"
    ));
    let config = |host: &str, ca: &str| {
        format!(
            "{PROFILES}[mqtt]\nurl = 'mqtts://{host}:{port}'\nca_file = '{ca}.pem'\n\
             cert_file = 'client.pem'\nkey_file = 'client.key'"
        )
    };
    for (host, ca, complaint) in
        [("127.0.0.1", "other", "UnknownIssuer"), ("localhost", "ca", "not valid for name")]
    {
        gateway.configure(&config(host, ca));
        gateway.spawn(gateway.command(&["run"]));
        gateway.wait_for_log(complaint);
        gateway.stop();
    }
    assert!(!gateway.log().contains("connected to"));

    gateway.configure(&config("127.0.0.1", "ca"));
    gateway.run();
    let client = mosquitto.client(&["eaves/notify/ada/#"]);
    client.publish("eaves/in/desk", WARM);
    assert_eq!(client.next_json()["kind"], "raised");
}

#[test]
#[ignore = "needs openssl"]
fn the_embedded_broker_offers_tls_and_can_demand_a_certificate() {
    let port = free_port();
    let mut gateway = Gateway::new(&format!(
        "{PROFILES}[broker]\nlisten = '127.0.0.1:{{port}}'\ntls_listen = '127.0.0.1:{port}'\n\
         cert_file = 'server.pem'\nkey_file = 'server.key'\nclient_ca_file = 'ca.pem'"
    ));
    issue_certificates(&gateway);
    add_account(&gateway, "ada", &["--occupant", "ada", "--publish", "eaves/in/+"]);
    gateway.run();
    let connect = |certificate: Option<&str>| {
        let mut options = login(port, gateway.directory(), "ada", &["eaves/notify/ada/#"]);
        let identity = certificate.map(|name| Identity {
            cert_file: gateway.path(&format!("{name}.pem")),
            key_file: gateway.path(&format!("{name}.key")),
        });
        options.endpoint.tls = Some(ClientTls { ca_file: Some(gateway.path("ca.pem")), identity });
        Client::with(options)
    };
    assert!(connect(None).is_err() && connect(Some("other")).is_err());
    let client = connect(Some("client")).unwrap();
    client.publish("eaves/in/desk", WARM);
    assert_eq!(client.next_json()["kind"], "raised");
}

#[test]
fn a_file_that_is_no_certificate_stops_the_start_and_is_named() {
    for table in [
        "[mqtt]\nurl = 'mqtts://127.0.0.1:{port}'\nca_file = 'wrong.pem'",
        "[broker]\nlisten = '127.0.0.1:0'\ntls_listen = '127.0.0.1:0'\n\
         cert_file = 'wrong.pem'\nkey_file = 'wrong.pem'",
    ] {
        let gateway = Gateway::new(table);
        gateway.write("wrong.pem", "not a certificate");
        let output = gateway.output(&["run"]);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && complaint.contains("wrong.pem"), "{complaint}");
    }
}
