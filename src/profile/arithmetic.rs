//! The operations of a formula, on plain numbers.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Function {
    Abs,
    Min,
    Max,
    Sqrt,
    Hypot,
    If,
    DewPoint,
    SurfaceHumidity,
    Multiply,
    Divide,
    /// Whether two truths, or two texts, are equal.
    Same,
    All,
    Any,
}

/// A number that can be compared and hashed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Real(pub f64);

impl Function {
    /// Those that a condition calls by name.
    pub const NAMED: [Function; 8] = {
        use Function::*;
        [Abs, Min, Max, Sqrt, Hypot, If, DewPoint, SurfaceHumidity]
    };

    pub fn name(self) -> &'static str {
        match self {
            Function::Abs => "abs",
            Function::Min => "min",
            Function::Max => "max",
            Function::Sqrt => "sqrt",
            Function::Hypot => "hypot",
            Function::If => "if",
            Function::DewPoint => "dew_point",
            Function::SurfaceHumidity => "surface_humidity",
            Function::Multiply => "*",
            Function::Divide => "/",
            Function::Same => "==",
            Function::All => "and",
            Function::Any => "or",
        }
    }

    pub fn apply(self, values: &mut impl Iterator<Item = Option<f64>>) -> Option<f64> {
        let mut next = || values.next().flatten();
        Some(match self {
            Function::Abs => next()?.abs(),
            Function::Sqrt => next()?.sqrt(),
            Function::Hypot => next()?.hypot(next()?),
            Function::Multiply => next()? * next()?,
            Function::Divide => next()? / next()?,
            Function::Same => (next()? == next()?).into(),
            Function::If => match (next()?, next(), next()) {
                (0.0, _, otherwise) => otherwise?,
                (_, then, _) => then?,
            },
            Function::DewPoint => {
                let exponent = magnus(next()?) + (next()? / 100.0).ln();
                MAGNUS_CELSIUS * exponent / (MAGNUS_FACTOR - exponent)
            }
            Function::SurfaceHumidity => {
                let (air, humidity, surface) = (next()?, next()?, next()?);
                // Beyond saturation, water condenses.
                (humidity * (magnus(air) - magnus(surface)).exp()).clamp(0.0, 100.0)
            }
            Function::Min => values.try_fold(f64::INFINITY, |least, it| Some(least.min(it?)))?,
            Function::Max => values.try_fold(f64::NEG_INFINITY, |most, it| Some(most.max(it?)))?,
            Function::All => decided_by(0.0, values)?,
            Function::Any => decided_by(1.0, values)?,
        })
    }
}

/// `and` or `or`: one `decisive` truth settles it, whatever else is missing.
fn decided_by(decisive: f64, truths: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let mut result = Some(1.0 - decisive);
    for truth in truths {
        if truth == Some(decisive) {
            return truth;
        }
        result = result.and(truth);
    }
    result
}

// The constants of the Magnus formula over water, as the WMO gives them.
const MAGNUS_FACTOR: f64 = 17.62;
const MAGNUS_CELSIUS: f64 = 243.12;

/// The logarithm of water's vapour pressure at saturation, relative to that at 0 °C.
fn magnus(celsius: f64) -> f64 {
    MAGNUS_FACTOR * celsius / (MAGNUS_CELSIUS + celsius)
}

impl Real {
    /// Adding zero makes one number of 0 and -0.
    fn bits(self) -> u64 {
        (self.0 + 0.0).to_bits()
    }
}

impl PartialEq for Real {
    fn eq(&self, other: &Real) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Real {}

impl PartialOrd for Real {
    fn partial_cmp(&self, other: &Real) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Real {
    fn cmp(&self, other: &Real) -> Ordering {
        self.bits().cmp(&other.bits())
    }
}

impl Hash for Real {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.bits().hash(hasher);
    }
}
