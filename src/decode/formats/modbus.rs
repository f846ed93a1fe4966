//! `modbus`: no text to decode, since the bus's task delivers typed points.

use super::{Naming, Payload, Spec};
use crate::decode::Cause;

pub(in crate::decode) static MODBUS: Spec = Spec {
    naming: Naming::BySource,
    payload: Payload::Points,
    ..Spec::new("modbus", |_| Vec::new(), |_, _| Err(Cause::Malformed.into()))
};
