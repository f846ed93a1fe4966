//! The keys of a KNX source.

use std::fmt;
use std::net::Ipv4Addr;
use std::sync::Arc;

use super::dpt::{Data, Dpt};
use super::group::{Group, GroupAddress};
use super::wire::MULTICAST;
use crate::decode::{Point, PointValue, Points, Source};
use crate::event::{Attr, Kind};
use crate::sources::fields::poll;
use crate::sources::host::Host;
use crate::sources::points::{Listed, PointLists};
use crate::table::Table;
use crate::time::Span;

/// How long a group may be quiet before it is asked, unless `poll` or `stale_after` says otherwise.
const USUAL_QUIET: Span = Span::hours(1);

/// Some groups on a KNX line. Sources with the same access share one tunnel.
#[derive(Clone, Debug, PartialEq)]
pub struct Knx {
    pub access: Access,
    pub(in crate::sources) poll: Option<Span>,
    /// For each of the source's points, in the same order.
    pub(super) points: Arc<[GroupPoint]>,
    /// An edit of this restarts the task, so that a renamed or rescaled point is asked at once.
    meaning: Arc<Points>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Tunnel(Host),
    /// On the network that has this address of ours, or else on the default route's.
    Routing {
        interface: Ipv4Addr,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct GroupPoint {
    pub address: GroupAddress,
    dpt: Dpt,
    kind: Kind,
    /// Whether its type is true when closed, and its attribute is `open`.
    is_inverted: bool,
    /// How long it may be quiet before it is asked. `None` if it never is.
    pub ask_after: Option<Span>,
}

impl GroupPoint {
    pub fn value(&self, data: &Data) -> PointValue {
        match self.dpt.value(data, self.kind) {
            PointValue::Bool(state) => PointValue::Bool(state != self.is_inverted),
            value => value,
        }
    }
}

impl Access {
    pub fn parse(text: &str) -> Result<Access, String> {
        match text.eq_ignore_ascii_case("routing") {
            true => Ok(Access::Routing { interface: Ipv4Addr::UNSPECIFIED }),
            false => Host::parse(text, MULTICAST.port())
                .map(Access::Tunnel)
                .map_err(|why| why + ", or \"routing\""),
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Access::Tunnel(host) => write!(f, "KNX {host}"),
            Access::Routing { interface } if interface.is_unspecified() => {
                f.write_str("KNX routing")
            }
            Access::Routing { interface } => write!(f, "KNX routing on {interface}"),
        }
    }
}

impl Knx {
    pub(in crate::sources) fn place_of(&self, point: usize) -> Option<String> {
        Some(self.points.get(point)?.address.to_string())
    }

    /// Routers do not answer a listener, so only a tunnel can be tried.
    pub(in crate::sources) fn for_trial(&self) -> Option<Knx> {
        let is_tunnel = matches!(self.access, Access::Tunnel(_));
        is_tunnel.then(|| Knx { points: Arc::default(), ..self.clone() })
    }
}

pub(in crate::sources) fn read(
    table: &mut Table,
    lists: &mut PointLists,
    source: &Source,
) -> Vec<(Source, Knx)> {
    let text: Option<String> = table.get("knx");
    let mut access = text.and_then(|text| table.check("knx", Access::parse(&text)));
    if let Some(Access::Routing { interface }) = &mut access {
        *interface = table.get("interface").unwrap_or(*interface);
    }
    let (poll, asks) = (poll(table), table.get("ask").unwrap_or(true));
    if poll.is_some() && !asks {
        table.error(
            "poll",
            "`poll` is how often quiet groups are asked, which `ask = false` forbids",
        );
    }
    let (all, schema, limits) = (lists.read(table, source, None), lists.schema(), &lists.limits);
    let device = |Listed { source, places, .. }: Listed<Group>| {
        let point = |(group, point): (Group, &Point)| {
            let limit = limits.stated(&source, point).or(poll.is_none().then_some(limits.usual));
            let third = limit.map(|limit| Span(limit.0 / 3));
            let usual = poll.unwrap_or(USUAL_QUIET);
            let ask_after = asks.then(|| third.map_or(usual, |third| third.min(usual)));
            Some(GroupPoint {
                address: group.address,
                dpt: group.dpt?,
                is_inverted: group.dpt?.is_true_when_closed() && point.field.attr == Attr::OPEN,
                kind: schema[point.field.attr].kind,
                ask_after,
            })
        };
        let points =
            places.into_iter().zip(&source.points.list).map(point).collect::<Option<_>>()?;
        let meaning = source.points.clone();
        Some((source, Knx { access: access.clone()?, poll, points, meaning }))
    };
    all.into_iter().filter_map(device).collect()
}
