//! The table `[bacnet]`, and the keys of a BACnet device.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::Path;
use std::sync::Arc;

use bacnet_types::MacAddr;

use super::exports::MAX_INSTANCE;
use super::object::Object;
use super::wire::Route;
use crate::decode::{Points, Source};
use crate::event::Kind;
use crate::sources::fields::{USUAL_POLL, host, poll, timeout, within};
use crate::sources::host::Host;
use crate::sources::points::{Listed, PointLists};
use crate::table::{Document, Problems, Table, read_text};
use crate::time::Span;

pub const PORT: u16 = 47808;
pub(super) const USUAL_TIMEOUT: Span = Span::seconds(3);
/// How often points are read whose changes the device reports by itself.
const SLOW_POLL: Span = Span::minutes(1);

/// How this machine takes part in the network.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub listen: Option<SocketAddrV4>,
    pub broadcast: Option<SocketAddrV4>,
    pub bbmd: Option<Host>,
}

/// One BACnet device.
#[derive(Clone, Debug, PartialEq)]
pub struct Bacnet {
    pub(super) settings: Settings,
    pub(super) instance: u32,
    /// The device, or its router.
    pub(super) host: Option<Host>,
    pub(super) route: Option<Route>,
    pub(super) poll: Span,
    /// The same for the points that are subscribed to.
    pub(in crate::sources) slow_poll: Span,
    pub(super) timeout: Span,
    /// How long a subscription lasts. `None` if none is made.
    pub(super) cov_lifetime: Option<Span>,
    /// The object of each of the source's points, with the kind of its attribute.
    pub(in crate::sources) points: Arc<[(Object, Kind)]>,
    /// An edit of this restarts the task, so that a renamed or rescaled point is read at once.
    meaning: Arc<Points>,
}

impl Settings {
    pub(in crate::sources) fn read(root: &mut Table) -> Settings {
        root.table_or_empty("bacnet", |table| {
            let mut address = |key| {
                let text: String = table.get(key)?;
                table.check(key, Settings::address(&text))
            };
            let (listen, broadcast) = (address("listen"), address("broadcast"));
            Settings { listen, broadcast, bbmd: host(table, "bbmd", PORT) }
        })
    }

    /// The table in a configuration, whatever is wrong with the rest of that.
    pub fn of_file(file: &Path) -> Result<Settings, Problems> {
        let mut problems = Problems::default();
        let settings = read_text(file, &mut problems).and_then(|text| {
            Document::new(file, &text).read(&mut problems, |root| {
                drop(root.keys());
                Settings::read(root)
            })
        });
        settings.filter(|_| !problems.has_errors()).ok_or(problems)
    }

    /// An IPv4 address, whose port may be left out.
    pub fn address(text: &str) -> Result<SocketAddrV4, &'static str> {
        let without_port = |_| text.parse::<Ipv4Addr>().map(|ip| SocketAddrV4::new(ip, PORT));
        text.parse()
            .or_else(without_port)
            .map_err(|_| "expected an IPv4 address and a port, like \"0.0.0.0:47808\"")
    }
}

impl Bacnet {
    pub(in crate::sources) fn for_trial(&self) -> Bacnet {
        Bacnet { cov_lifetime: None, points: Arc::default(), ..self.clone() }
    }
}

impl fmt::Display for Bacnet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BACnet {}", self.instance)
    }
}

pub(in crate::sources) fn read(
    table: &mut Table,
    lists: &mut PointLists,
    settings: &Settings,
    source: &Source,
) -> Vec<(Source, Bacnet)> {
    let (is_all, instance) = match table.get("bacnet") {
        Some(toml::Value::Integer(number)) => {
            (false, u32::try_from(number).ok().filter(|it| *it <= MAX_INSTANCE))
        }
        other => (other.is_some_and(|it| it.as_str() == Some("all")), None),
    };
    let lifetime = table.get("cov_lifetime").unwrap_or(Span::minutes(10));
    if !(Span::seconds(2)..=Span::hours(8)).contains(&lifetime) {
        table.error("cov_lifetime", "`cov_lifetime` is between \"2s\" and \"8h\"");
    }
    let (poll, subscribes) = (poll(table), table.get("cov").unwrap_or(true));
    let usual = Bacnet {
        settings: settings.clone(),
        instance: 0,
        host: host(table, "host", PORT),
        route: route(table),
        poll: poll.unwrap_or(USUAL_POLL),
        slow_poll: poll.unwrap_or(if subscribes { SLOW_POLL } else { USUAL_POLL }),
        timeout: timeout(table, USUAL_TIMEOUT),
        cov_lifetime: subscribes.then_some(lifetime),
        points: Arc::default(),
        meaning: Arc::default(),
    };
    if !is_all && instance.is_none() {
        table.error("bacnet", "`bacnet` is a device's instance from 0 to 4194302, without quotes, or \"all\" for each device in a sheet");
        drop(table.keys());
        return Vec::new();
    }
    let schema = lists.schema();
    let all = lists.read::<Object>(table, source, instance).into_iter();
    let device = |Listed { device, source, places }: Listed<Object>| {
        let unnumbered = "the points do not say which device they are on; write its instance here";
        let instance = table.check("bacnet", device.ok_or(unnumbered))?;
        let kinds = source.points.list.iter().map(|point| schema[point.field.attr].kind);
        let points = places.into_iter().zip(kinds).collect();
        let limits = source.points.list.iter().filter_map(|it| lists.limits.stated(&source, it));
        let thirds = limits.map(|limit| Span(limit.0 / 3));
        let slow_poll = thirds.fold(usual.slow_poll, Span::min).max(usual.poll);
        let meaning = source.points.clone();
        Some((source, Bacnet { instance, points, slow_poll, meaning, ..usual.clone() }))
    };
    all.filter_map(device).collect()
}

/// For a device on MS/TP whose I-Am does not reach us.
fn route(table: &mut Table) -> Option<Route> {
    let (network, mac) = (within(table, "network", 1..=65534), within(table, "mac", 0..=254));
    if (table.has("network") || table.has("mac"))
        && !["network", "mac", "host"].iter().all(|key| table.has(key))
    {
        table.error("network", "`network` and `mac` go together, and with the router's `host`");
    }
    Some(Route { network: network? as u16, mac: MacAddr::from_slice(&[mac? as u8]) })
}
