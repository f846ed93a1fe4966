//! The task that reads a serial device's lines and sends it its commands.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep_until, timeout};

use super::settings::Serial;
use crate::decode::{Lines, MAX_LINE_BYTES, Payload, Received};
use crate::sources::outlet::{Outlet, Presence};
use crate::sources::port::{OpenPort, gone};

/// How long a device gets to answer one command before the next is sent.
const ANSWER_TIME: Duration = Duration::from_millis(200);
const STALLED: &str = "it takes no commands; check `flow_control` and the CTS wire";

pub(in crate::sources) async fn serve(device: Serial, outlet: Outlet) {
    let mut presence = Presence::new(device.port.path.display(), vec![outlet.clone()]);
    loop {
        // The port is closed before the wait, so that a replugged device gets its old name back.
        let Err(error) = converse(&device, &outlet, &mut presence).await;
        if presence.failed(&error).await.is_err() {
            return;
        }
    }
}

async fn converse(
    device: &Serial,
    outlet: &Outlet,
    presence: &mut Presence,
) -> io::Result<Infallible> {
    let mut stream = OpenPort::open(&device.port).await?;
    let mut lines = Lines::new(MAX_LINE_BYTES);
    // A line may be under way as the port opens. Where values have no names, its tail would be
    // mistaken for a whole line.
    let has_no_names = matches!(device.format.payload, Payload::Row | Payload::BareValue);
    if has_no_names && !stream.has_backlog(&device.port)? {
        let under_way = timeout(Duration::from_millis(25), stream.read_buf(&mut lines.buffer));
        if under_way.await.is_ok() {
            lines.skip_line();
        }
    }
    presence.connected().await?;
    let mut commands: VecDeque<&String> = device.start.iter().collect();
    let (mut next_command, mut next_poll) = (Instant::now(), Instant::now());
    loop {
        let due = match commands.is_empty() {
            true => device.poll.map(|_| next_poll),
            false => Some(next_command),
        };
        lines.buffer.reserve(1024);
        tokio::select! {
            read = stream.read_buf(&mut lines.buffer) => {
                // After a hang-up, every read returns nothing at once, for ever.
                if read? == 0 {
                    return Err(gone());
                }
                for received in lines.by_ref() {
                    if let (Received::Line(line), Some(banner)) = (&received, device.format.serial.restart_banner)
                        && line.starts_with(banner.as_bytes())
                    {
                        commands = device.start.iter().collect();
                    }
                    next_command = Instant::now();
                    outlet.send(received).await?;
                }
            }
            () = sleep_until(due.unwrap_or(next_poll)), if due.is_some() => {
                if let (true, Some(poll)) = (commands.is_empty(), device.poll) {
                    commands.extend(&device.request);
                    next_poll = Instant::now() + poll.to_std();
                }
                if let Some(command) = commands.pop_front() {
                    let written = timeout(Duration::from_secs(10), stream.write_all(command.as_bytes()));
                    written.await.map_err(|_| io::Error::other(STALLED))??;
                    next_command = Instant::now() + ANSWER_TIME;
                }
            }
        }
    }
}
