use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use crate::support::Gateway;
use crate::{NOTIFICATIONS, WARM};

const HOLD: Duration = Duration::from_secs(3);

#[test]
#[ignore = "needs libfaketime"]
fn a_step_of_the_clock_neither_hurries_nor_delays_a_timer_nor_makes_a_sensor_stale() {
    let profile =
        "[[profile]]\nid = 'warm'\noccupant = 'ada'\nwhen = 'temperature > 25'\nfor = '3s'";
    let mut gateway = Gateway::new(profile);
    gateway.write("offset", "+0");
    gateway.run_with_false_clock();
    let client = crate::support::Client::persistent(gateway.port, "ada", NOTIFICATIONS);
    let mut ids = Vec::new();
    for (days, restart) in [(400, false), (-4000, false), (40, true), (-40, true)] {
        let (began, sensor) = (Instant::now(), format!("stepped{days}"));
        client.publish(&format!("eaves/in/{sensor}"), WARM);
        gateway.write("offset", format!("{days:+}d"));
        if restart {
            gateway.kill();
            gateway.run_with_false_clock();
        }
        client.publish("eaves/in/other", r#"{"humidity":50}"#);

        let raised = std::iter::repeat_with(|| client.next_json());
        let raised = raised.into_iter().find(|json| !ids.contains(&json["id"])).unwrap();
        assert_eq!((&raised["kind"], &raised["sensor"]), (&"raised".into(), &sensor.into()));
        assert!(began.elapsed() + Duration::from_millis(10) >= HOLD);
        let time: Timestamp = raised["time"].as_str().unwrap().parse().unwrap();
        let error = time.duration_since(Timestamp::now()) - SignedDuration::from_hours(24 * days);
        assert!(error.abs() < SignedDuration::from_mins(1), "its time is on the stepped clock");
        ids.push(raised["id"].clone());
    }
}
