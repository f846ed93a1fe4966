//! 1-Wire probes, played by a directory.

use crate::support::{Gateway, wait_until};
use crate::{record, values};

fn file(thousandths: i32) -> String {
    format!("5b 01 4b 46 7f ff 05 10 b5 : crc=b5 YES\n5b 01 4b 46 7f ff 05 10 b5 t={thousandths}\n")
}

#[test]
fn probes_come_and_go_and_one_that_hangs_does_not_hold_up_the_gateway() {
    let mut gateway =
        Gateway::new("[[source]]\nonewire = 'w1'\npoll = '100ms'\n[sensor.tank]\ndevice = '28-0A'");
    record(&mut gateway);
    gateway.wait_for_log("is 1-Wire enabled?");
    gateway.write("w1/w1_bus_master1/name", "");
    gateway.write("w1/28-0a/w1_slave", "");
    gateway.write("w1/28-0b/w1_slave", file(-5187));
    assert_eq!(values(&gateway, "28-0b", "temperature", 1)[0], -5.187);
    gateway.write("w1/28-0a/w1_slave", file(21_687));
    assert_eq!(values(&gateway, "tank", "temperature", 1)[0], 21.687);

    // A read of a pipe lasts for as long as its other end stays open.
    let (pipe, mode) = (gateway.path("pipe"), rustix::fs::Mode::RWXU);
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, mode).unwrap();
    std::fs::rename(&pipe, gateway.path("w1/28-0a/w1_slave")).unwrap();
    let _reading = std::fs::File::create(gateway.path("w1/28-0a/w1_slave")).unwrap();
    gateway.client(&[]).publish("eaves/in/desk", r#"{"co2":640}"#);
    assert_eq!(values(&gateway, "desk", "co2", 1), [640.0]);
    wait_until("the probe is listed", || {
        String::from_utf8_lossy(&gateway.output(&["sensor", "list"]).stdout).contains("28-0b")
    });
    assert!(gateway.stop().success());
}
