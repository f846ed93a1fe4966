//! The demo's sensors, speaking as real ones do: on pseudo-terminals and through the broker.

use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, interval};
use tokio_serial::{SerialPort, SerialStream};

use super::building::{self, ROOMS, Room, WIRED_ROOMS};
use crate::config::Endpoint;
use crate::io::mqtt::{Options, PublishMode, Session};

/// Each room reports once in this many ticks of a tenth of a second.
const TICKS_PER_ROUND: usize = 50;

/// Stands in for a serial port: the gateway opens `path`, and the device has the other end.
pub struct PseudoTerminal {
    pub path: String,
    device: SerialStream,
    /// Kept open, because the device's end cannot be read or written while this one is closed.
    _gateway_end: SerialStream,
}

impl PseudoTerminal {
    pub fn new() -> anyhow::Result<PseudoTerminal> {
        let (device, gateway_end) =
            SerialStream::pair().context("cannot make a pseudo-terminal")?;
        Ok(PseudoTerminal {
            path: gateway_end.name().context("the pseudo-terminal has no name")?,
            device,
            _gateway_end: gateway_end,
        })
    }
}

/// A Hydreon RG-15, which answers each poll.
pub async fn rain_gauge(mut terminal: PseudoTerminal) -> anyhow::Result<()> {
    let (began, mut port) = (Instant::now(), BufReader::new(&mut terminal.device));
    let (mut total, mut asked, mut command) = (0.0, began, String::new());
    while port.read_line(&mut command).await? > 0 {
        let mut reply = command.trim().to_lowercase();
        if reply == "r" {
            let rate = building::rain_rate(began.elapsed().as_secs_f64());
            let fallen = rate
                * std::mem::replace(&mut asked, Instant::now()).elapsed().as_secs_f64()
                / 3600.0;
            total += fallen;
            reply = format!(
                "Acc {fallen:5.2} mm, EventAcc {total:5.2} mm, TotalAcc {total:5.2} mm, RInt {rate:5.2} mmph"
            );
        }
        port.write_all(format!("{reply}\r\n").as_bytes()).await?;
        command.clear();
    }
    Ok(())
}

/// The room sensors, taking turns.
pub async fn rooms(mut terminal: PseudoTerminal, broker: Endpoint) -> anyhow::Result<()> {
    let mut rooms: Vec<_> = (0..ROOMS).map(Room::new).collect();
    let mut session = Session::new(Options::new(broker, "demo-sensors"));
    session.ready().await;
    let mut timer = interval(Duration::from_millis(100));
    for turn in (0..TICKS_PER_ROUND).cycle() {
        timer.tick().await;
        for (index, room) in rooms.iter_mut().enumerate().skip(turn).step_by(TICKS_PER_ROUND) {
            match room.measure() {
                Some(line) if index < WIRED_ROOMS => {
                    terminal.device.write_all(line.as_bytes()).await?
                }
                Some(line) => {
                    _ = session.publish(
                        &format!("building/{}", room.sensor()),
                        line,
                        PublishMode::AtMostOnce,
                    )
                }
                None => (),
            }
        }
        session.flush().await;
    }
    Ok(())
}
