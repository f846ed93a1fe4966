//! The way in for the fuzzer and the property tests, which have no socket.

use super::dpt::Dpt;
use super::wire::{self, Frame};
use crate::decode::PointValue;
use crate::event::Kind;

/// What the telegram in a datagram would mean under each datapoint type.
#[doc(hidden)]
pub fn values_in(datagram: &[u8]) -> Vec<PointValue> {
    let (Some(Frame::Routed(telegram)) | Some(Frame::Tunnelled { telegram: Some(telegram), .. })) =
        wire::decode(datagram)
    else {
        return Vec::new();
    };
    let of_type = |dpt: Dpt| [Kind::Number, Kind::Text].map(|kind| dpt.value(&telegram.data, kind));
    Dpt::all().flat_map(of_type).collect()
}
