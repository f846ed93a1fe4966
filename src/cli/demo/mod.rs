//! `eaves demo`: the real gateway, in a temporary directory, among simulated sensors.

mod building;
mod devices;

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use anyhow::Context;

use super::run::{serve, stop_signal};
use super::watch::NotificationText;
use crate::config::{Config, Endpoint, PortalSettings, WebSettings};
use crate::daemon::Daemon;
use crate::io::mqtt::{Options, Session, SessionEvent};
use devices::PseudoTerminal;

/// The time between two lines.
const PRINT_EVERY: Duration = Duration::from_millis(900);
/// How many notifications of one profile wait to be shown; older ones are only counted.
const BACKLOG: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// The broker's port on loopback; if it is taken, a free one is used
    #[arg(long, default_value_t = 1883)]
    port: u16,
    /// The page's port on loopback; if it is taken, a free one is used
    #[arg(long, default_value_t = WebSettings::PORT, hide = !cfg!(feature = "web"))]
    web_port: u16,
    /// The portal's port on loopback; if it is taken, a free one is used
    #[arg(long, default_value_t = PortalSettings::PORT, hide = !cfg!(feature = "portal"))]
    portal_port: u16,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let directory = tempfile::Builder::new().prefix("eaves-demo-").tempdir()?;
    let file = directory.path().join("eaves.toml");
    serve(async {
        let stop = stop_signal()?;
        let (gauge, bus) = (PseudoTerminal::new()?, PseudoTerminal::new()?);
        let listeners = listeners(&args)?;
        std::fs::write(&file, building::configuration(&listeners, &gauge.path, &bus.path)?)?;
        std::fs::write(directory.path().join("profiles.toml"), include_str!("profiles.toml"))?;
        let loaded = Config::load(&file)?;
        let profiles = loaded.files.profiles.len();
        let state_dir = loaded.config.state_dir.clone();
        let login = loaded.config.web.as_ref().map(|web| web.login_link(&state_dir)).transpose()?;
        let daemon = Daemon::start(loaded, None).await?;
        let address = daemon.broker_address().context("the demo needs the embedded broker")?;

        let file = file.display();
        let page = login.map(|link| format!("Open       {link}\n  ")).unwrap_or_default();
        let program = std::env::args().next().unwrap_or_default();
        let (gauge_path, bus_path) = (gauge.path.clone(), bus.path.clone());
        let introduce = |portal: String| {
            writeln!(
                std::io::stdout(),
                "A simulated building: {} sensors and {profiles} profiles. Rain is on its way.\n\
             The rain gauge is on {}, {} rooms are on {}, and the rest are on MQTT.\n\n  \
             {portal}{page}Subscribe  mosquitto_sub -h 127.0.0.1 -p {} -t 'eaves/notify/#' -v\n  \
             Look in    {program} -c {file} status\n  \
             Ask why    {program} -c {file} explain ada-101/close-the-window\n\n\
             A sample of the notifications follows. Ctrl-C stops.\n",
                building::ROOMS + 1,
                gauge_path,
                building::WIRED_ROOMS,
                bus_path,
                address.port(),
            )
        };
        let broker = Endpoint::plain(address);
        let report = async {
            #[cfg(feature = "portal")]
            introduce(format!("Portal     {}\n  ", invitation(state_dir).await?))?;
            #[cfg(not(feature = "portal"))]
            introduce(String::new())?;
            show(broker.clone()).await
        };
        let mut outcome = Ok(());
        daemon
            .run(async {
                tokio::select! {
                    () = stop => (),
                    ended = devices::rain_gauge(gauge) => outcome = ended,
                    ended = devices::rooms(bus, broker.clone()) => outcome = ended,
                    ended = report => outcome = ended,
                }
            })
            .await;
        outcome
    })
}

/// The tables that name addresses. A port that is taken is replaced by a free one.
fn listeners(args: &Args) -> std::io::Result<String> {
    let tables = [
        ("broker", args.port, true),
        ("web", args.web_port, cfg!(feature = "web")),
        ("portal", args.portal_port, cfg!(feature = "portal")),
    ];
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    // Each stays bound until all are chosen, so that no two get the same.
    let (mut text, mut bound) = (String::new(), Vec::new());
    for (name, port, _) in tables.into_iter().filter(|(.., is_built)| *is_built) {
        let listener = bind(port).or_else(|_| bind(0))?;
        text += &format!("[{name}]\nlisten = \"{}\"\n", listener.local_addr()?);
        bound.push(listener);
    }
    Ok(text)
}

/// The link that lets the first occupant into the portal of the running gateway.
#[cfg(feature = "portal")]
async fn invitation(state_dir: std::path::PathBuf) -> anyhow::Result<String> {
    let occupant = crate::event::Name::new("ada-101")?;
    tokio::task::spawn_blocking(move || super::invite::link(&state_dir, occupant)).await?
}

/// Subscribes as an occupant would, and prints a line at a time, the profiles taking turns.
async fn show(broker: Endpoint) -> anyhow::Result<()> {
    let subscriptions = vec!["eaves/notify/#".to_owned()];
    let mut session =
        Session::new(Options { subscriptions, ..Options::new(broker, "demo-screen") });
    let mut waiting = BTreeMap::<String, (VecDeque<NotificationText>, usize)>::new();
    let (mut timer, mut last) = (tokio::time::interval(PRINT_EVERY), String::new());
    loop {
        tokio::select! {
            event = session.next() => if let SessionEvent::Message(message, receipt) = event {
                receipt.into_iter().for_each(|receipt| session.ack(receipt));
                let Ok(line) = serde_json::from_slice::<NotificationText>(&message.payload) else { continue };
                let (lines, skipped) = waiting.entry(line.profile.clone()).or_default();
                lines.push_back(line);
                *skipped += lines.drain(..lines.len().saturating_sub(BACKLOG)).count();
            },
            _ = timer.tick() => {
                waiting.retain(|_, (lines, _)| !lines.is_empty());
                let next = waiting.keys().find(|profile| **profile > last).or(waiting.keys().next());
                last = next.cloned().unwrap_or_default();
                let Some((lines, skipped)) = waiting.get_mut(&last) else { continue };
                let others = match std::mem::take(skipped) {
                    0 => String::new(),
                    count => format!("  (+{count} like it)"),
                };
                lines.pop_front().iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}{others}"))?;
            }
        }
    }
}
