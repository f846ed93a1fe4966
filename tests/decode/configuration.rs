//! What `[[source]]` and `[sensor]` accept, and that the manual's examples are among it.

use std::path::Path;

use eaves::config::Config;
use eaves::decode::{Cause, Format};

use crate::rig;

const DEVICES: &str = include_str!("../../docs/devices.md");
const DISCOVERY: &str = include_str!("../../docs/discovery.md");
const EVENTS: &str = include_str!("../../docs/events.md");

#[test]
fn the_manual_has_lines_that_work_for_every_format() {
    let blocks =
        [DEVICES, DISCOVERY, EVENTS].into_iter().flat_map(|page| page.split("```toml\n").skip(1));
    let sources = blocks.flat_map(|block| rig::config(block.split("```").next().unwrap()).sources);
    let shown: Vec<_> = sources.map(|source| source.format).collect();
    for format in Format::ALL {
        assert!(shown.contains(format), "docs/devices.md has no example of {format}");
    }
    for cause in Cause::ALL {
        assert!(EVENTS.contains(&format!("`{cause}`")), "docs/events.md does not list {cause}");
    }
}

#[test]
fn a_mistake_in_a_source_is_one_error_that_says_the_fix() {
    for (keys, fix) in [
        ("format = 'tasmotta'\nunit = 'F'", "did you mean `tasmota`?"),
        ("format = 'json'", "needs a line like `topic"),
        ("topic = 'a/{sensr}'", "unknown capture {sensr}"),
        ("topic = 'a/#/b'", "last level"),
        ("topic = 'a'\nserial = 'b'", "either `serial` or `topic`"),
        ("serial = 'a'\nbuad = 9600", "did you mean `baud`?"),
        ("serial = 'a'\nbaud = 0", "from 50 to"),
        ("serial = 'a'\npoll = '5s'", "needs a `request`"),
        ("serial = 'a'\nformat = 'rg15'", "`sensor = \"roof\"`"),
        ("serial = 'a'\n[[source]]\nserial = 'a'", "another source has this port"),
        ("format = 'rtl_433'\nsensor = 'a'", "neighbours"),
        ("topic = 'a'\nfields.temprature = 't'", "did you mean `temperature`?"),
        ("topic = 'a'\nfields.online = 't'", "only the gateway"),
        ("topic = 'a'\nfields.temperature.unit = 'mm'", "use °C, °F, K"),
        ("topic = 'a'\nfields.temperature.wrap = 128", "is for `rain_total`"),
        ("topic = 'a'\nfields.temperature.scale = nan", "finite"),
        ("serial = 'a'\nformat = 'modbus'\nsensor = 's'", "`preset`"),
        (
            "serial = 'a'\nformat = 'modbus'\nsensor = 's'\nfields.co2.type = 'u16'",
            "`register` is missing",
        ),
        (
            "topic = 'a'\n[sensor.a]\ndevice = 'X'\n[sensor.b]\ndevice = 'x'",
            "already the sensor `a`",
        ),
    ] {
        let problems =
            Config::parse(Path::new("eaves.toml"), &format!("[[source]]\n{keys}")).expect_err(keys);
        assert!(problems.0.len() == 1 && problems.0[0].message.contains(fix), "{problems}");
    }
}
