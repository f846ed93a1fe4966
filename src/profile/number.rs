//! Arithmetic on the numbers of a condition, with their units.
//!
//! A written number has no meaning until it meets a measured one, whose unit it then takes or is
//! converted to. A written temperature may be a level or a difference: `70 °F` is 21.1 °C, and
//! `9 °F` below the setpoint is 5 K. So each is first converted as a difference, and a sum counts
//! how many measured levels it holds. Where those do not cancel, the written numbers must make up
//! for them, and the offset of their scale is added at the end.

use std::ops::Range;
use std::sync::Arc;

use super::arithmetic::Function;
use super::linear::Linear;
use super::measure::Measure;
use super::syntax::SyntaxError;
use super::term::{Formula, Node, Term};
use crate::event::{Schema, Unit};
use crate::time::Span;

/// No place in a building is this cold, so fewer kelvins are a difference if they can be.
const LEAST_LEVEL_IN_KELVIN: f64 = 150.0;

#[derive(Clone, Debug)]
pub(super) enum Number {
    /// The sum of numbers as they were written.
    Written(Vec<Written>),
    Measured(Measured),
}

#[derive(Clone, Debug)]
pub(super) struct Written {
    /// A constant, or a choice among constants as in `if(occupied, 21, 16)`.
    pub amount: Linear,
    pub suffix: Option<Suffix>,
}

/// The word after a number. Whether `5 m` is a length or a time depends on what it meets.
#[derive(Clone, Debug)]
pub(super) struct Suffix {
    word: Box<str>,
    unit: Option<Unit>,
    /// How long one of it lasts, if it is a unit of time.
    seconds: Option<f64>,
    span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Measured {
    pub value: Linear,
    /// Never a [`Measure::Difference`], which `levels` tells instead.
    pub measure: Measure,
    /// How many temperature levels it adds up: 1 for a temperature, and 0 for a difference.
    pub levels: f64,
    pub scale: Scale,
    /// Whether it joins measurements in several units, so that a bare number could be in either.
    pub is_mixed: bool,
}

/// The scale on which the written temperatures of a sum are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scale {
    None,
    FewKelvins,
    One(Unit),
    Several,
}

/// Why numbers do not go together. The parser knows what they are called, and words the message.
#[derive(Debug)]
pub(super) enum Misfit {
    Units(Measure, Measure),
    /// A written number has this suffix, and meets this measure.
    Suffix(Box<str>, Range<usize>, Measure),
    Other(&'static str),
}

impl Suffix {
    pub fn new(word: &str, seconds: Option<f64>, span: Range<usize>) -> Suffix {
        Suffix { word: word.into(), unit: Unit::parse(word), seconds, span }
    }

    fn measure(&self) -> Measure {
        match (self.unit, self.seconds) {
            (Some(unit), _) => Measure::Unit(unit),
            (_, Some(_)) => Measure::Time,
            _ => Measure::Label(self.word.clone()),
        }
    }

    /// What turns a difference with this suffix into one of `measure`.
    fn factor_to(&self, measure: &Measure) -> Result<f64, Misfit> {
        let factor = match measure {
            Measure::Unit(own) => self.unit.and_then(|unit| unit.convert_difference(1.0, *own)),
            Measure::Time => self.seconds,
            Measure::Label(label) => (*label == self.word).then_some(1.0),
            _ => None,
        };
        factor.ok_or_else(|| Misfit::Suffix(self.word.clone(), self.span.clone(), measure.clone()))
    }
}

impl Scale {
    pub fn join(self, other: Scale) -> Scale {
        match (self, other) {
            (Scale::None, any) | (any, Scale::None) => any,
            (Scale::FewKelvins, any) | (any, Scale::FewKelvins) => any,
            _ if self == other => self,
            _ => Scale::Several,
        }
    }
}

impl Measured {
    /// A measurement with nothing written in it.
    pub fn new(value: Linear, measure: Measure) -> Measured {
        let levels = measure.temperature().map_or(0.0, |_| 1.0);
        let measure = match measure {
            Measure::Difference(unit) => Measure::Unit(unit),
            other => other,
        };
        Measured { value, measure, levels, scale: Scale::None, is_mixed: false }
    }

    pub fn of(term: Arc<Term>, schema: &Schema) -> Measured {
        let measure = term.measure(schema);
        Measured::new(Node::Input(term).into(), measure)
    }

    pub fn is_level(&self) -> bool {
        self.levels.abs() > 1e-9
    }

    pub fn into_term(self, schema: &Schema) -> Arc<Term> {
        let measure = if self.is_level() { self.measure } else { self.measure.difference() };
        Formula::term(self.value.into_node(schema), measure)
    }

    /// The same in another unit.
    pub fn converted(mut self, to: &Measure) -> Result<Measured, Misfit> {
        use Measure::{Derived, Plain};
        let misfit = || Misfit::Units(to.clone(), self.measure.clone());
        match (&self.measure, to) {
            (from, to) if from == to => (),
            (Measure::Unit(from), Measure::Unit(to)) => {
                let factor = from.convert_difference(1.0, *to).ok_or_else(misfit)?;
                self.value = self.value.times(factor);
                self.value.constant += self.levels * from.convert(0.0, *to).unwrap_or_default();
                self.is_mixed = true;
            }
            (Derived, _) | (_, Derived) => self.levels = 0.0,
            (Plain, Measure::Unit(Unit::Ratio)) | (Measure::Unit(Unit::Ratio), Plain) => (),
            _ => return Err(misfit()),
        }
        Ok(Measured { measure: to.clone(), ..self })
    }

    /// Where the zero of the written temperatures lies, in its own unit.
    pub fn zero_of(&self, scale: Scale) -> Result<f64, Misfit> {
        let zero = |unit: Unit| self.measure.temperature().and_then(|own| unit.convert(0.0, own));
        match scale {
            _ if !self.is_level() => Ok(0.0),
            Scale::None => Ok(0.0),
            Scale::FewKelvins => Ok(zero(Unit::Kelvin).unwrap_or_default()),
            Scale::One(unit) => Ok(zero(unit).unwrap_or_default()),
            Scale::Several => Err(Misfit::Other(
                "with numbers on several scales, it is unclear which is a temperature and which a \
                 difference; give them all one unit, or write the differences in K",
            )),
        }
    }

    /// The same where a difference is wanted: its written numbers cancel the levels that it has.
    pub fn settled(mut self) -> Result<Measured, Misfit> {
        self.value.constant -= self.levels * self.zero_of(self.scale)?;
        let levels = if self.scale == Scale::None { self.levels } else { 0.0 };
        Ok(Measured { levels, scale: Scale::None, ..self })
    }

    /// Written numbers as a difference in this one's unit.
    pub fn adopt(&self, written: Vec<Written>) -> Result<Measured, Misfit> {
        let mut sum = Measured::new(Linear::default(), self.measure.clone().difference());
        for Written { amount, suffix } in written {
            let is_zero = amount.as_constant() == Some(0.0) && !self.is_level();
            let factor = match &suffix {
                Some(suffix) => suffix.factor_to(&self.measure)?,
                None if is_zero => 1.0,
                None if self.measure == Measure::Time => {
                    return Err(Misfit::Other(
                        "a duration has its unit, like `90s`, `10m` or `6h`",
                    ));
                }
                None if self.is_mixed => {
                    return Err(Misfit::Other(
                        "these values are in different units, so write the number with its unit",
                    ));
                }
                None => 1.0,
            };
            if let Some(own) = self.measure.temperature() {
                sum.scale = sum.scale.join(match suffix.and_then(|suffix| suffix.unit) {
                    Some(Unit::Kelvin) if amount.constant.abs() < LEAST_LEVEL_IN_KELVIN => {
                        Scale::FewKelvins
                    }
                    unit => Scale::One(unit.unwrap_or(own)),
                });
            }
            sum.value.add(amount.times(factor));
        }
        Ok(sum)
    }
}

impl Number {
    pub fn written(amount: impl Into<Linear>, suffix: Option<Suffix>) -> Number {
        Number::Written(vec![Written { amount: amount.into(), suffix }])
    }

    /// The unit that it was written with, the last if there are several.
    pub fn suffix(&self) -> Option<&Suffix> {
        let Number::Written(written) = self else { return None };
        written.iter().rev().find_map(|it| it.suffix.as_ref())
    }

    /// Gives its bare numbers a unit: in `between 60 and 70 °F`, the one unit serves both.
    pub fn share(&mut self, suffix: &Suffix) {
        if let (false, Number::Written(written)) = (self.suffix().is_some(), self) {
            written.iter_mut().for_each(|it| it.suffix = Some(suffix.clone()));
        }
    }

    /// A written number as an amount of `suffix`. Temperatures are taken for differences.
    pub fn amount_in(self, suffix: Option<&Suffix>) -> Result<Linear, Misfit> {
        let measure = suffix.map_or(Measure::Plain, Suffix::measure);
        let one = suffix.map_or(Ok(1.0), |suffix| suffix.factor_to(&measure))?;
        let host = Measured::new(Linear::default(), measure.difference());
        Ok(self.fitted_to(&host)?.value.times(1.0 / one))
    }

    pub fn fitted_to(self, host: &Measured) -> Result<Measured, Misfit> {
        match self {
            Number::Written(written) => host.adopt(written),
            Number::Measured(measured) => measured.converted(&host.measure),
        }
    }

    /// The number by itself, where it meets nothing that would give it a unit.
    pub fn alone(self) -> Result<Measured, Misfit> {
        let measure = self.suffix().map_or(Measure::Plain, Suffix::measure);
        match self {
            Number::Measured(measured) => Ok(measured),
            Number::Written(written) => {
                Measured::new(Linear::default(), measure.difference()).adopt(written)
            }
        }
    }

    pub fn as_span(&self) -> Option<Span> {
        let measured = self.clone().alone().ok().filter(|it| it.measure == Measure::Time)?;
        Some(Span((measured.value.as_constant()? * 1000.0).round() as i64))
    }

    pub fn plus(self, other: Number) -> Result<Number, Misfit> {
        let (mut sum, other) = match (self, other) {
            (Number::Written(mut sum), Number::Written(other)) => {
                sum.extend(other);
                return Ok(Number::Written(sum));
            }
            (Number::Measured(derived), Number::Measured(other))
                if derived.measure == Measure::Derived =>
            {
                (other, Number::Measured(derived))
            }
            (Number::Measured(host), other) | (other, Number::Measured(host)) => (host, other),
        };
        let other = other.fitted_to(&sum)?;
        sum.value.add(other.value);
        sum.levels += other.levels;
        sum.scale = sum.scale.join(other.scale);
        sum.is_mixed |= other.is_mixed;
        Ok(Number::Measured(sum))
    }

    pub fn times(self, factor: f64) -> Number {
        match self {
            Number::Written(written) => {
                let scale = |it: Written| Written { amount: it.amount.times(factor), ..it };
                Number::Written(written.into_iter().map(scale).collect())
            }
            Number::Measured(it) => Number::Measured(Measured {
                value: it.value.times(factor),
                levels: it.levels * factor,
                measure: match it.measure {
                    Measure::Unit(Unit::Ratio) if factor == 100.0 => Measure::Unit(Unit::Percent),
                    measure => measure,
                },
                ..it
            }),
        }
    }

    /// Its value, if it is a constant with no unit or a percentage.
    fn as_factor(&self) -> Option<f64> {
        let Number::Written(written) = self else { return None };
        let ratio = Measured::new(Linear::default(), Measure::Unit(Unit::Ratio));
        ratio.adopt(written.clone()).ok()?.value.as_constant()
    }

    /// The product or quotient, as `operator` says.
    pub fn combine(
        self,
        operator: Function,
        other: Number,
        schema: &Schema,
    ) -> Result<Number, Misfit> {
        let is_product = operator == Function::Multiply;
        let is_share = |number: &Number| match number {
            Number::Measured(it) => {
                matches!(it.measure, Measure::Unit(Unit::Percent | Unit::Ratio))
            }
            written => written.suffix().is_some() && written.as_factor().is_some(),
        };
        match (self.as_factor(), other.as_factor()) {
            (Some(factor), _) if is_product && self.suffix().is_none() => {
                return Ok(other.times(factor));
            }
            (_, Some(factor)) if is_product => return Ok(self.times(factor)),
            (Some(factor), _) if is_product => return Ok(other.times(factor)),
            (_, Some(divisor)) if divisor != 0.0 && !(is_share(&self) && is_share(&other)) => {
                return Ok(self.times(1.0 / divisor));
            }
            _ => (),
        }
        let left = self.alone()?.settled()?;
        let has_no_unit = |it: &Measured| {
            matches!(it.measure, Measure::Plain | Measure::Derived | Measure::Unit(Unit::Ratio))
        };
        let alike = other.clone().fitted_to(&left).ok().filter(|_| !is_product);
        let right = other.alone()?.settled()?;
        let is_scalar = |it: &Measured| has_no_unit(it) && it.measure != Measure::Derived;
        let (right, measure) = match alike {
            Some(alike) if !has_no_unit(&left) && !has_no_unit(&right) => {
                (alike.settled()?, Measure::Unit(Unit::Ratio))
            }
            _ if !is_product && is_scalar(&left) && is_scalar(&right) => {
                (right, Measure::Unit(Unit::Ratio))
            }
            _ if is_scalar(&right) && !left.is_level() => (right, left.measure.clone()),
            _ if is_product && is_scalar(&left) && !right.is_level() => {
                let measure = right.measure.clone();
                (right, measure)
            }
            _ => (right, Measure::Derived),
        };
        let mut nodes = [left.value.into_node(schema), right.value.into_node(schema)];
        if is_product {
            nodes.sort_by_cached_key(|node| node.text(schema));
        }
        let value = Node::Call(operator, nodes.into()).into();
        Ok(Number::Measured(Measured::new(value, measure.difference())))
    }
}

impl Misfit {
    /// The error for an operation at `span`, in which `measured` names the measured operand.
    pub fn error(self, span: &Range<usize>, measured: &str) -> SyntaxError {
        let name = |measure: &Measure| match (measure, measure.symbol()) {
            (Measure::Time, _) => "a duration".to_owned(),
            (_, "") => "a number with no unit".to_owned(),
            (_, symbol) => symbol.to_owned(),
        };
        match self {
            Misfit::Units(one, other) => {
                let fix = match one == Measure::Plain || other == Measure::Plain {
                    true => "give the attribute a `unit` where it is declared",
                    false => "compare each with its own kind, and join them with `and`",
                };
                let (one, other) = (name(&one), name(&other));
                SyntaxError::new(span, format!("{one} and {other} do not fit together; {fix}"))
            }
            Misfit::Suffix(word, span, measure) => {
                let fix = match measure {
                    Measure::Unit(unit) => format!("use {}", unit.compatible_symbols()),
                    Measure::Time => "use s, m, h or d".to_owned(),
                    Measure::Label(label) => format!("use {label}"),
                    _ => "it has none".to_owned(),
                };
                SyntaxError::new(&span, format!("`{word}` is not a unit of `{measured}`; {fix}"))
            }
            Misfit::Other(message) => SyntaxError::new(span, message),
        }
    }
}
