//! `modbus`: which registers to ask a device for, and the numbers in its replies.
//!
//! The port's task delivers the words of all replies to one poll as a line of hexadecimal, which
//! is also what a refusal shows: `FFC9 02C8`.

use serde::Deserialize;

use super::{Naming, Payload, Scan, Spec};
use crate::decode::field::Raw;
use crate::decode::refusal::Fault;

pub(in crate::decode) static MODBUS: Spec = Spec {
    naming: Naming::BySource,
    payload: Payload::Points,
    ..Spec::new("modbus", |_| Vec::new(), decode)
};

/// Where one field's number is. The field's `from` is this register's place in the device's list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Register {
    pub function: Function,
    /// As it goes on the wire, from 0.
    pub address: u16,
    pub kind: RegisterType,
    pub order: WordOrder,
    /// For devices that send a negative number as this plus its magnitude.
    pub negative_from: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Function {
    Coils,
    DiscreteInputs,
    HoldingRegisters,
    InputRegisters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RegisterType {
    #[serde(alias = "uint16")]
    U16,
    #[serde(alias = "int16")]
    I16,
    #[serde(alias = "uint32")]
    U32,
    #[serde(alias = "int32")]
    I32,
    #[serde(alias = "float32", alias = "float")]
    F32,
}

/// The order on the wire of a number's bytes, `A` being the most significant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum WordOrder {
    #[serde(alias = "abcd")]
    Abcd,
    #[serde(alias = "cdab")]
    Cdab,
    #[serde(alias = "badc")]
    Badc,
    #[serde(alias = "dcba")]
    Dcba,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    pub function: Function,
    pub start: u16,
    pub count: u16,
}

impl RegisterType {
    pub fn words(self) -> u16 {
        if matches!(self, RegisterType::U16 | RegisterType::I16) { 1 } else { 2 }
    }
}

/// One request for each run of neighbouring registers. A gap is not bridged, because many devices
/// refuse an address that they do not have.
pub fn requests(registers: &[Register]) -> Vec<Request> {
    let request = |it: &Register| Request {
        function: it.function,
        start: it.address,
        count: it.kind.words(),
    };
    let mut requests: Vec<_> = registers.iter().map(request).collect();
    requests.sort();
    requests.dedup_by(|next, run| {
        let offset = next.start.wrapping_sub(run.start);
        let joins = next.function == run.function && offset <= run.count && offset < 120;
        if joins {
            run.count = run.count.max(offset + next.count);
        }
        joins
    });
    requests
}

/// Each register with the place of its first word in a poll's line.
pub(in crate::decode) fn layout(registers: &[Register]) -> Vec<(Register, usize)> {
    let requests = requests(registers);
    let place = |register: &Register| {
        let offset = |run: &Request| usize::from(register.address.wrapping_sub(run.start));
        let holds = |run: &Request| {
            let end = offset(run) + usize::from(register.kind.words());
            run.function == register.function && end <= run.count.into()
        };
        let before = requests.iter().take_while(|run| !holds(run));
        let before: usize = before.map(|run| usize::from(run.count)).sum();
        before + requests.iter().find(|run| holds(run)).map_or(0, offset)
    };
    registers.iter().map(|register| (register.clone(), place(register))).collect()
}

fn decode(scan: &mut Scan, line: &str) -> Result<(), Fault> {
    for (index, (register, place)) in scan.memory.registers.iter().enumerate() {
        let word = |at: usize| {
            let word =
                line.get(at * 5..at * 5 + 4).and_then(|hex| u16::from_str_radix(hex, 16).ok());
            let word = word.ok_or(Fault::malformed("the reply has too few registers"))?;
            let is_swapped = matches!(register.order, WordOrder::Badc | WordOrder::Dcba);
            Ok::<_, Fault>(if is_swapped { word.swap_bytes() } else { word })
        };
        let long = || {
            let (first, second) = (u32::from(word(*place)?), u32::from(word(place + 1)?));
            let is_low_first = matches!(register.order, WordOrder::Cdab | WordOrder::Dcba);
            Ok::<_, Fault>(if is_low_first { second << 16 | first } else { first << 16 | second })
        };
        let number = match register.kind {
            RegisterType::U16 => f64::from(word(*place)?),
            RegisterType::I16 => f64::from(word(*place)?.cast_signed()),
            RegisterType::U32 => f64::from(long()?),
            RegisterType::I32 => f64::from(long()?.cast_signed()),
            RegisterType::F32 => f64::from(f32::from_bits(long()?)),
        };
        let negative = register.negative_from.map(f64::from).filter(|from| number >= *from);
        let raw = Raw::Number(negative.map_or(number, |from| from - number), None);
        scan.extracted.put(scan.rules, itoa::Buffer::new().format(index), raw);
    }
    scan.fill()
}
