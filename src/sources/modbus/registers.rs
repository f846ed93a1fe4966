//! Which registers to ask a device for, and the values in its replies.

use serde::Deserialize;

use crate::decode::{BusUnit, Cause, PointValue, Sample};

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
    /// The one bit that counts, from 0 for the least significant.
    pub(super) bit: Option<u8>,
    /// Raw numbers that mean a fault.
    pub(super) faults: Vec<f64>,
}

/// What two points have in common if they are the same value of a device.
#[derive(PartialEq, Eq, Hash)]
pub(in crate::sources) struct RegisterKey(Function, u16, Option<u8>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    #[serde(alias = "uint64")]
    U64,
    #[serde(alias = "int64")]
    I64,
    #[serde(alias = "float64", alias = "double")]
    F64,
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
        match self {
            RegisterType::U16 | RegisterType::I16 => 1,
            RegisterType::U32 | RegisterType::I32 | RegisterType::F32 => 2,
            RegisterType::U64 | RegisterType::I64 | RegisterType::F64 => 4,
        }
    }
}

impl Register {
    pub(super) fn new(
        function: Function,
        address: u16,
        kind: RegisterType,
        order: WordOrder,
    ) -> Register {
        Register {
            function,
            address,
            kind,
            order,
            negative_from: None,
            bit: None,
            faults: Vec::new(),
        }
    }

    pub(in crate::sources) fn key(&self) -> RegisterKey {
        RegisterKey(self.function, self.address, self.bit)
    }

    /// The request for this register alone, which is the device's point number `point`.
    pub(super) fn request(&self, point: usize) -> Request {
        let Register { function, address, kind, .. } = *self;
        Request { function, start: address, count: kind.words(), points: vec![point] }
    }

    fn value(&self, words: &[u16]) -> PointValue {
        let is_swapped = matches!(self.order, WordOrder::Badc | WordOrder::Dcba);
        let append = |bits: u64, word: &u16| {
            bits << 16 | u64::from(if is_swapped { word.swap_bytes() } else { *word })
        };
        let bits = match self.order {
            WordOrder::Cdab | WordOrder::Dcba => words.iter().rev().fold(0, append),
            WordOrder::Abcd | WordOrder::Badc => words.iter().fold(0, append),
        };
        let (unsigned, typed) = (
            bits as f64,
            match self.kind {
                RegisterType::U16 | RegisterType::U32 | RegisterType::U64 => bits as f64,
                RegisterType::I16 => f64::from((bits as u16).cast_signed()),
                RegisterType::I32 => f64::from((bits as u32).cast_signed()),
                RegisterType::I64 => bits.cast_signed() as f64,
                RegisterType::F32 => f64::from(f32::from_bits(bits as u32)),
                RegisterType::F64 => f64::from_bits(bits),
            },
        );
        let is_float = matches!(self.kind, RegisterType::F32 | RegisterType::F64);
        let number = match self.negative_from.map(f64::from) {
            Some(from) if !is_float && unsigned >= from => from - unsigned,
            _ => typed,
        };
        // Manuals give a fault's bits, such as 0x8000, as often as its signed value.
        let is_fault = |fault: &f64| match is_float {
            true => *fault == number || f64::from(*fault as f32) == number,
            false => [unsigned, typed, number].contains(fault),
        };
        match self.faults.iter().any(is_fault) {
            true => PointValue::failed(Cause::DeviceFault),
            false => PointValue::Number(
                self.bit.map_or(number, |bit| (bits >> bit & 1) as f64),
                BusUnit::Unstated,
            ),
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
            let value = own.map_or(PointValue::failed(Cause::Malformed), |own| register.value(own));
            Sample { point, value }
        })
    }

    /// The requests for the first half of its points and for the second.
    pub(super) fn halves(&self, registers: &[Register]) -> Vec<Request> {
        let halves = self.points.chunks(self.points.len().div_ceil(2));
        halves
            .flat_map(|half| runs(half.iter().map(|&at| registers[at].request(at)).collect()))
            .collect()
    }
}

/// One request for each run of neighbouring registers. A gap is not bridged, because many devices
/// refuse an address that they do not have.
pub fn requests(registers: &[Register]) -> Vec<Request> {
    runs(registers.iter().enumerate().map(|(at, it)| it.request(at)).collect())
}

fn runs(mut requests: Vec<Request>) -> Vec<Request> {
    // A reply holds at most 125 registers.
    const LAST_OFFSET: u16 = 119;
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
