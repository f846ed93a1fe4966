//! Which registers to ask a device for, and the values in its replies.

use serde::Deserialize;

use crate::decode::{Cause, PointValue, Sample};

/// Where one point is in a device, and how its bits make a number.
#[derive(Clone, Debug, PartialEq)]
pub struct Register {
    pub(super) function: Function,
    /// As it goes on the wire, from 0.
    pub(super) address: u16,
    pub(super) kind: RegisterType,
    pub(super) order: WordOrder,
    /// For devices that send a negative number as this plus its magnitude.
    pub(super) negative_from: Option<u32>,
    /// Raw numbers that mean a fault.
    pub(super) faults: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Function {
    Coils,
    DiscreteInputs,
    HoldingRegisters,
    InputRegisters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum RegisterType {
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
pub(super) enum WordOrder {
    #[serde(alias = "abcd")]
    Abcd,
    #[serde(alias = "cdab")]
    Cdab,
    #[serde(alias = "badc")]
    Badc,
    #[serde(alias = "dcba")]
    Dcba,
}

/// A read of one run of neighbouring registers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    pub(super) function: Function,
    pub(super) start: u16,
    pub count: u16,
    /// The places, among the device's registers, of those that it covers.
    pub(super) points: Vec<usize>,
}

impl RegisterType {
    pub fn words(self) -> u16 {
        if matches!(self, RegisterType::U16 | RegisterType::I16) { 1 } else { 2 }
    }
}

impl Register {
    pub(super) fn new(
        function: Function,
        address: u16,
        kind: RegisterType,
        order: WordOrder,
    ) -> Register {
        Register { function, address, kind, order, negative_from: None, faults: Vec::new() }
    }

    /// The request for this register alone, which is the device's point number `point`.
    pub(super) fn request(&self, point: usize) -> Request {
        let Register { function, address, kind, .. } = *self;
        Request { function, start: address, count: kind.words(), points: vec![point] }
    }

    fn value(&self, words: &[u16]) -> PointValue {
        let is_swapped = matches!(self.order, WordOrder::Badc | WordOrder::Dcba);
        let word = |word: u16| u32::from(if is_swapped { word.swap_bytes() } else { word });
        let bits = match (words, self.order) {
            (&[low, high], WordOrder::Cdab | WordOrder::Dcba) => word(high) << 16 | word(low),
            _ => words.iter().fold(0, |bits, &next| bits << 16 | word(next)),
        };
        let (unsigned, typed) = (
            f64::from(bits),
            match self.kind {
                RegisterType::U16 | RegisterType::U32 => f64::from(bits),
                RegisterType::I16 => f64::from((bits as u16).cast_signed()),
                RegisterType::I32 => f64::from(bits.cast_signed()),
                RegisterType::F32 => f64::from(f32::from_bits(bits)),
            },
        );
        let is_float = self.kind == RegisterType::F32;
        let number = match self.negative_from.map(f64::from) {
            Some(from) if !is_float && unsigned >= from => from - unsigned,
            _ => typed,
        };
        // Manuals give a fault's bits, such as 0x8000, as often as its signed value.
        let is_fault = |fault: &f64| match is_float {
            true => f64::from(*fault as f32) == number,
            false => [unsigned, typed, number].contains(fault),
        };
        match self.faults.iter().any(is_fault) {
            true => PointValue::Failed(Cause::DeviceFault),
            false => PointValue::Number(number, None),
        }
    }
}

impl Request {
    /// The values in the words of its reply. `registers` are those that it was planned for.
    pub fn samples(&self, registers: &[Register], words: &[u16]) -> impl Iterator<Item = Sample> {
        self.points.iter().map(move |&point| {
            let register = &registers[point];
            let first = usize::from(register.address - self.start);
            let own = words.get(first..first + usize::from(register.kind.words()));
            let value = own.map_or(PointValue::Failed(Cause::Malformed), |own| register.value(own));
            Sample { point, value }
        })
    }
}

/// One request for each run of neighbouring registers. A gap is not bridged, because many devices
/// refuse an address that they do not have.
pub fn requests(registers: &[Register]) -> Vec<Request> {
    // A reply holds at most 125 registers.
    const LAST_OFFSET: u16 = 119;
    let mut requests: Vec<_> =
        registers.iter().enumerate().map(|(at, it)| it.request(at)).collect();
    requests.sort();
    requests.dedup_by(|next, run| {
        let offset = next.start.wrapping_sub(run.start);
        let joins = next.function == run.function && offset <= run.count.min(LAST_OFFSET);
        if joins {
            run.count = run.count.max(offset + next.count);
            run.points.append(&mut next.points);
        }
        joins
    });
    requests
}
