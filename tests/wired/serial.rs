//! Devices that send lines, played on pseudo-terminals.

use std::io::{BufRead, BufReader};

use crate::support::{Gateway, Line, statistic, wait_until};
use crate::{record, values};

#[test]
fn an_unplugged_port_drops_its_fragment_and_is_reopened_without_spinning() {
    let mut gateway = Gateway::new("[[source]]\nserial = 'port'\nformat = 'text'\nsensor = 'desk'");
    let mut line = Line::at(&gateway.path("port"));
    record(&mut gateway);
    gateway.wait_for_log("reading ");
    line.write("T=19.5\r\nT=20.");
    values(&gateway, "desk", "temperature", 1);
    drop(line);
    gateway.wait_for_log("No such file");
    let status = String::from_utf8(gateway.output(&["status"]).stdout).unwrap();
    assert!(status.contains("disconnected"), "{status}");
    let mut line = Line::at(&gateway.path("port"));
    wait_until("the port is open again", || gateway.log().matches("reading ").count() == 2);
    line.write("T=20.4\n");
    assert_eq!(values(&gateway, "desk", "temperature", 2), [19.5, 20.4]);
    assert!(statistic(gateway.pid(), "io", "syscr:") < 2000);
}

#[test]
fn an_rg15_is_set_up_polled_and_set_up_again_after_it_restarts() {
    let mut gateway = Gateway::new(
        "[[source]]\nserial = 'port'\nformat = 'rg15'\nsensor = 'roof'\npoll = '100ms'",
    );
    let mut line = Line::at(&gateway.path("port"));
    record(&mut gateway);
    gateway.wait_for_log("reading ");
    let mut commands = BufReader::new(line.device.try_clone().unwrap()).lines().map(Result::unwrap);
    assert_eq!(commands.by_ref().take(4).collect::<Vec<_>>(), ["P", "H", "M", "R"]);
    line.write("Acc 0.00 mm, EventAcc 0.00 mm, TotalAcc 9.94 mm, RInt 0.00 mmph\r\nReset N\r\nPwrDays 0\r\n");
    assert_eq!(commands.filter(|it| it != "R").take(3).collect::<Vec<_>>(), ["P", "H", "M"]);
    assert_eq!(values(&gateway, "roof", "rain_total", 1), [9.94]);
}

#[test]
fn thousands_of_bad_lines_are_counted_and_logged_once() {
    let mut gateway = Gateway::new("[[source]]\nserial = 'port'\nformat = 'text'\nsensor = 'desk'");
    let mut line = Line::at(&gateway.path("port"));
    record(&mut gateway);
    gateway.wait_for_log("reading ");
    line.write("T=nan H=nan\n".repeat(1500) + &"x".repeat(100_000) + "\nT=19 H=40\n");
    assert_eq!(values(&gateway, "desk", "temperature", 1), [19.0]);
    assert!(gateway.log().matches("unknown_value").count() <= 2);
    let status = String::from_utf8(gateway.output(&["status"]).stdout).unwrap();
    assert!(["3000", "T=nan", "too_long"].iter().all(|part| status.contains(part)), "{status}");
}
