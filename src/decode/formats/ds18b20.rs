//! `ds18b20`: a probe's `w1_slave` file, as the Linux 1-Wire driver writes it.
//!
//! ```text
//! ad ff 4b 46 7f ff 03 10 90 : crc=90 YES
//! ad ff 4b 46 7f ff 03 10 90 t=-5187
//! ```

use super::{Payload, Scan, Spec};
use crate::decode::Cause;
use crate::decode::field::Raw;
use crate::decode::keys::{Key, key};
use crate::decode::refusal::Fault;
use crate::event::{Attr, Unit};

pub(in crate::decode) static DS18B20: Spec =
    Spec { payload: Payload::File, trial_topics: &[], ..Spec::new("ds18b20", |_| keys(), decode) };

fn keys() -> Vec<Key> {
    vec![key("t", "temperature")]
}

/// The probe's id stands in place of a topic. A probe's flag says that it was last near 85 °C.
fn decode(scan: &mut Scan, file: &str) -> Result<(), Fault> {
    let thousandths = read(file, scan.memory.flags.get(scan.topic));
    let raw = match thousandths {
        Ok(thousandths) => {
            let is_near_85 = (80_000..=90_000).contains(&thousandths);
            scan.memory.flags.set(scan.topic, is_near_85);
            Raw::Number(f64::from(thousandths) / 1000.0, Some(Unit::Celsius))
        }
        Err(fault) => Raw::Bad(fault.cause),
    };
    scan.put("t", raw);
    let part = scan.extracted.keep(scan.topic);
    scan.extracted.items.iter_mut().for_each(|item| item.part = part);
    scan.fill()?;
    if let Err(fault) = thousandths {
        scan.batch.faults.fill(fault.of(Attr::TEMPERATURE, None));
    }
    Ok(())
}

fn read(file: &str, was_near_85: bool) -> Result<i32, Fault> {
    let fault = |detail| Err(Fault::new(Cause::DeviceFault, detail));
    if file.is_empty() {
        return Err(Fault::new(Cause::NoReply, "the probe's file is empty"));
    }
    // After a bad CRC the second line still holds an earlier value.
    if file.contains("NO") {
        return Err(Fault::new(Cause::Checksum, "the probe's CRC is wrong; check the wiring"));
    }
    let number = file.split_once("YES").and_then(|(_, rest)| rest.split_once("t="));
    let number = number.map_or(file, |(_, number)| number).trim().parse();
    let thousandths = number.map_err(|_| Fault::malformed("expected `crc=… YES` and `t=…`"))?;
    let mut bytes = file.split(' ').take(9);
    match thousandths {
        0 if bytes.clone().all(|byte| byte == "00") => fault("all bits are zero; check the wiring"),
        // A genuine probe marks its power-up value of 85 °C with `0c`. Clones do not, so 85 is
        // believed only after a reading close to it.
        85_000 if bytes.nth(6) == Some("0c") || !was_near_85 => {
            fault("85 °C is the value at power-up; check the supply")
        }
        -55_000..=125_000 => Ok(thousandths),
        _ => fault("the value is outside the probe's range; check the supply"),
    }
}
