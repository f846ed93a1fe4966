//! The buses. They have no text to decode, since their tasks deliver typed points.

use super::{Naming, Payload, Spec};
use crate::decode::Cause;

pub(in crate::decode) static MODBUS: Spec = bus("modbus");
pub(in crate::decode) static BACNET: Spec = bus("bacnet");
pub(in crate::decode) static KNX: Spec = bus("knx");

const fn bus(name: &'static str) -> Spec {
    Spec {
        naming: Naming::BySource,
        payload: Payload::Points,
        ..Spec::new(name, |_| Vec::new(), |_, _| Err(Cause::Malformed.into()))
    }
}
