//! Finding interfaces, and listing what is heard on a line.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddrV4;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, interval, sleep, timeout_at};

use super::dpt::{Data, Dpt};
use super::ets;
use super::group::Group;
use super::link::{Link, READ_PACE, next_frame, socket_towards};
use super::settings::Access;
use super::wire::{self, Frame, MULTICAST, Telegram};
use crate::decode::PointValue;
use crate::event::Kind;
use crate::sources::points::{Offer, Place};

/// The interfaces that answer a search on the default route's network.
pub async fn find_interfaces() -> io::Result<Vec<SocketAddrV4>> {
    let (socket, own) = socket_towards(MULTICAST).await?;
    socket.send_to(&wire::search(own), MULTICAST).await?;
    let (mut found, end) = (Vec::new(), Instant::now() + Duration::from_secs(2));
    while let Ok((frame, sender)) = timeout_at(end, next_frame(&socket)).await {
        if let Frame::Interface { address, .. } = frame {
            found.push(if address.ip().is_unspecified() { sender } else { address });
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}

/// Asks the `known` groups whose units tell what they measure, listens for `wait` longer, and adds
/// to `known` the values and the further groups. `progress` is given how many have been heard.
pub async fn listen(
    access: &Access,
    known: &mut Vec<Offer<Group>>,
    wait: Duration,
    progress: impl Fn(usize),
) -> io::Result<()> {
    let mut link = Link::open(access).await?;
    let mut places =
        BTreeMap::from_iter(known.iter().enumerate().map(|(at, it)| (it.place.address, at)));
    let is_sensor = |it: &&Offer<Group>| it.meaning.is_some() || !it.unit.symbol().is_empty();
    let mut unasked =
        Vec::from_iter(known.iter().rev().filter(is_sensor).map(|it| it.place.address));
    let (mut pace, mut end) =
        (interval(READ_PACE), pin!(sleep(wait + READ_PACE * unasked.len() as u32)));
    let mut heard = BTreeSet::new();
    loop {
        let Telegram { group, data } = tokio::select! {
            telegram = link.next() => telegram?,
            _ = pace.tick(), if !unasked.is_empty() => {
                unasked.pop_if(|group| link.ask(*group));
                continue;
            }
            () = &mut end => return Ok(()),
        };
        let at = *places.entry(group).or_insert_with(|| {
            known.push(ets::offer(group, "", ""));
            known.len() - 1
        });
        show(&mut known[at], &data);
        heard.insert(group);
        progress(heard.len());
    }
}

/// Without a type, the bytes are shown as they are, with a hint at what they may be.
fn show(offer: &mut Offer<Group>, data: &Data) {
    match (offer.place.dpt.filter(|_| offer.place.flaw().is_none()), data) {
        (Some(dpt), _) => offer.show(&dpt.value(data, Kind::Text)),
        (None, Data::Encrypted) => offer.show(&Dpt::TWO_BYTE_FLOAT.value(data, Kind::Text)),
        (None, Data::Bits(bits)) => offer.value = bits.to_string(),
        (None, Data::Bytes(bytes)) => {
            offer.value =
                bytes.iter().fold("0x".to_owned(), |text, byte| format!("{text}{byte:02x}"));
            if let (PointValue::Number(number, _), None) =
                (Dpt::TWO_BYTE_FLOAT.value(data, Kind::Number), offer.place.dpt)
            {
                offer.note = format!("it has no datapoint type; as type 9 it would be {number}");
            }
        }
    }
}
