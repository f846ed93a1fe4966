use std::process::Command;

use eaves::config::{ClientTls, Identity};

use crate::support::{Client, Gateway, Mosquitto, free_port, wait_until};
use crate::{COOL, PROFILES, WARM, add_account, login};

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

/// With a second port that takes TLS, and demands a certificate. The files are in the gateway's
/// directory.
fn secure_mosquitto(gateway: &Gateway) -> (Mosquitto, u16) {
    issue_certificates(gateway);
    let (files, port) = (gateway.directory().display(), free_port());
    let mosquitto = Mosquitto::start_with(&format!(
        "allow_anonymous true\nlistener {port} 127.0.0.1\nrequire_certificate true\n\
         cafile {files}/ca.pem\ncertfile {files}/server.pem\nkeyfile {files}/server.key"
    ));
    (mosquitto, port)
}

#[test]
#[ignore = "needs mosquitto and openssl"]
fn the_gateway_shows_its_certificate_and_checks_the_brokers() {
    let mut gateway = Gateway::new("");
    let (mosquitto, port) = secure_mosquitto(&gateway);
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
#[ignore = "needs mosquitto and openssl"]
fn a_link_over_tls_refuses_a_wrong_authority_and_carries_readings_under_the_right_one() {
    let mut north = Gateway::new("");
    let (mosquitto, port) = secure_mosquitto(&north);
    let _south = Gateway::start(&format!(
        "[gateway]\nid = 'south'\n[federation]\nshare = 'a'\n[[link]]\ngateway = 'north'\n{}",
        mosquitto.mqtt_table()
    ));
    mosquitto.client(&[]).publish("eaves/in/desk", r#"{"zone":"a","temperature":30}"#);
    let config = |ca: &str| {
        format!(
            "[[link]]\ngateway = 'south'\nurl = 'mqtts://127.0.0.1:{port}'\nca_file = '{ca}.pem'\n\
             cert_file = 'client.pem'\nkey_file = 'client.key'\n"
        )
    };
    let status = |north: &Gateway| String::from_utf8(north.output(&["status"]).stdout).unwrap();
    north.configure(&config("other"));
    north.run();
    north.wait_for_log("other.pem has signed it");
    wait_until("the status names the cause", || {
        let parts = ["the link to south is down", "no authority in ", "other.pem has signed it"];
        status(&north).lines().any(|line| parts.iter().all(|part| line.contains(part)))
    });
    north.stop();

    north.configure(&config("ca"));
    north.run();
    let ada = north.client(&["eaves/notify/ada/#"]);
    let warm =
        "[[profile]]\nid = 'warm'\noccupant = 'ada'\ngateway = 'south'\nwhen = 'temperature > 25'";
    north.configure(&(config("ca") + warm));
    let raised = ada.next_json();
    assert_eq!([&raised["kind"], &raised["gateway"]], ["raised", "south"]);
    mosquitto.client(&[]).publish("eaves/in/desk", COOL);
    assert_eq!(ada.next_json()["kind"], "cleared");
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
