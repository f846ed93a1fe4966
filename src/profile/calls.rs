//! The functions of the condition language: what each takes, and the unit of its result.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::arithmetic::Function;
use super::linear::Linear;
use super::measure::{Measure, duration};
use super::number::{Measured, Misfit, Number, Scale};
use super::operand::Operand;
use super::syntax::{Syntax, SyntaxError};
use super::term::{Aggregate, Node, Term, Window};
use crate::event::{Schema, Unit, nearest};
use crate::time::Span;

const WINDOW_LENGTHS: RangeInclusive<Span> = Span::seconds(1)..=Span::hours(400 * 24);

#[derive(Clone, Copy)]
pub(super) enum Callee {
    Pure(Function),
    Window(Window),
    Zone(Aggregate),
}

impl Callee {
    pub fn all() -> impl Iterator<Item = Callee> + Clone {
        let pure = Function::NAMED.into_iter().map(Callee::Pure);
        pure.chain(Window::ALL.map(Callee::Window)).chain(Aggregate::ALL.map(Callee::Zone))
    }

    pub fn find(name: &str) -> Option<Callee> {
        Callee::all().find(|callee| callee.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Callee::Pure(function) => function.name(),
            Callee::Window(window) => window.name(),
            Callee::Zone(aggregate) => aggregate.name(),
        }
    }

    /// Typical arguments, which also tell how many it takes.
    fn example(self) -> &'static [&'static str] {
        match self {
            Callee::Pure(Function::Abs) => &["temperature - setpoint"],
            Callee::Pure(Function::Sqrt) => &["illuminance"],
            Callee::Pure(Function::Hypot) => &["1 K", "3 K"],
            Callee::Pure(Function::If) => &["occupied", "21", "16"],
            Callee::Pure(Function::DewPoint) => &["temperature", "humidity"],
            Callee::Pure(Function::SurfaceHumidity) => {
                &["temperature", "humidity", "temperature of \"wall\""]
            }
            Callee::Pure(_) => &["temperature", "setpoint"],
            Callee::Window(Window::Duration) => &["humidity > 80", "24h"],
            Callee::Window(_) => &["temperature", "1h"],
            Callee::Zone(Aggregate::Count) => &["open"],
            Callee::Zone(_) => &["temperature"],
        }
    }

    /// Whether it takes any number of further arguments.
    pub fn takes_more(self) -> bool {
        matches!(self, Callee::Pure(Function::Min | Function::Max))
    }

    pub fn usage(self) -> String {
        format!("write it like `{}({})`", self.name(), self.example().join(", "))
    }

    /// The result of a call that stands at `span`.
    pub fn call(
        self,
        mut arguments: Vec<Operand>,
        span: &Range<usize>,
        schema: &Schema,
    ) -> Result<Number, SyntaxError> {
        let wanted = self.example().len();
        if arguments.len() < wanted || arguments.len() > wanted && !self.takes_more() {
            let (name, s) = (self.name(), if wanted == 1 { "" } else { "s" });
            let message = format!("`{name}` takes {wanted} value{s}; {}", self.usage());
            return Err(SyntaxError::new(span, message));
        }
        let over_time_or_zone = match self {
            Callee::Pure(function) => return self.pure(function, arguments, span, schema),
            Callee::Window(window) => {
                let length = self.window_length(arguments.swap_remove(1))?;
                let term = |inner| Term::window(window, inner, length);
                self.summary(arguments.swap_remove(0), term, schema)
            }
            Callee::Zone(aggregate) => {
                let term = |inner| Term::Zone(aggregate, inner);
                self.summary(arguments.swap_remove(0), term, schema)
            }
        };
        over_time_or_zone.map(Number::Measured)
    }

    fn window_length(self, operand: Operand) -> Result<Span, SyntaxError> {
        let span = operand.span.clone();
        match operand.into_number().ok().and_then(|number| number.as_span()) {
            Some(length) if WINDOW_LENGTHS.contains(&length) => Ok(length),
            Some(_) => {
                let (least, most) = (WINDOW_LENGTHS.start(), duration(*WINDOW_LENGTHS.end()));
                Err(SyntaxError::new(&span, format!("a window is from {least} to {most} long")))
            }
            None => {
                let message = format!("expected a duration with its unit; {}", self.usage());
                Err(SyntaxError::new(&span, message))
            }
        }
    }

    fn condition(self, operand: Operand) -> Result<Syntax, SyntaxError> {
        let error = operand.error(format!("expected a condition; {}", self.usage()));
        operand.into_condition().ok_or(error)
    }

    /// A window or an aggregate over `operand`, which `term` makes.
    fn summary(
        self,
        operand: Operand,
        term: impl Fn(Arc<Term>) -> Term,
        schema: &Schema,
    ) -> Result<Measured, SyntaxError> {
        let (span, name) = (operand.span.clone(), operand.text);
        let constant =
            || SyntaxError::new(&span, format!("expected an attribute; {}", self.usage()));
        let misfit = |misfit: Misfit| misfit.error(&span, name);
        let over = |inner| Measured::of(Arc::new(term(inner)), schema);
        let mut inner = match self {
            Callee::Window(Window::Duration) | Callee::Zone(Aggregate::Count) => {
                return Ok(over(self.condition(operand)?.to_term(schema)));
            }
            Callee::Window(Window::Changes) => {
                return Ok(over(operand.into_term(schema)?.ok_or_else(constant)?));
            }
            _ => operand.into_number()?.alone().map_err(misfit)?,
        };
        if inner.value.as_constant().is_some() {
            return Err(constant());
        }
        if let Callee::Zone(Aggregate::Sum) = self {
            inner = inner.settled().map_err(misfit)?;
            // How many levels the sum has is not known here, so it takes no unit.
            let measure = if inner.is_level() { Measure::Derived } else { inner.measure.clone() };
            let value = over(inner.clone().into_term(schema)).value;
            return Ok(Measured { value, measure, levels: 0.0, ..inner });
        }
        // A constant is left outside, so that `mean(x - 1, 1h)` shares `mean(x, 1h)`.
        let offset = std::mem::take(&mut inner.value.constant);
        let mut value = over(inner.clone().into_term(schema)).value;
        if let Callee::Window(Window::Change) = self {
            return Ok(Measured { value, levels: 0.0, scale: Scale::None, ..inner });
        }
        value.constant = offset;
        Ok(Measured { value, ..inner })
    }

    fn pure(
        self,
        function: Function,
        mut arguments: Vec<Operand>,
        span: &Range<usize>,
        schema: &Schema,
    ) -> Result<Number, SyntaxError> {
        let test = (function == Function::If).then(|| self.condition(arguments.remove(0)));
        let test = test.transpose()?.map(|syntax| syntax.to_node(schema));
        let name = arguments.iter().find(|it| it.is_measured()).unwrap_or(&arguments[0]).text;
        let numbers = arguments.into_iter().map(Operand::into_number);
        let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
        let is_over_time = matches!(function, Function::Min | Function::Max)
            && numbers.last().and_then(Number::as_span).is_some();
        let call = Call { function, test, schema };
        match function {
            Function::DewPoint | Function::SurfaceHumidity => call.of_moist_air(numbers),
            _ => call.of_like_numbers(numbers),
        }
        .map_err(|misfit| match misfit {
            Misfit::Units(wanted, _) if wanted != Measure::Plain && call.is_of_moist_air() => {
                let (name, usage) = (self.name(), self.usage());
                SyntaxError::new(span, format!("the units do not fit `{name}`; {usage}"))
            }
            Misfit::Suffix(word, at, _) if is_over_time => {
                let fix = "over time, use `lowest` or `highest`";
                SyntaxError::new(&at, format!("`{word}` is not a unit of `{name}`; {fix}"))
            }
            misfit => misfit.error(span, name),
        })
    }
}

/// A call of a pure function.
struct Call<'a> {
    function: Function,
    /// The first argument of `if`.
    test: Option<Node>,
    schema: &'a Schema,
}

impl Call<'_> {
    fn is_of_moist_air(&self) -> bool {
        matches!(self.function, Function::DewPoint | Function::SurfaceHumidity)
    }

    fn value(&self, arguments: impl IntoIterator<Item = Linear>) -> Linear {
        let mut arguments: Vec<_> = arguments.into_iter().collect();
        if let (Function::Abs, [only]) = (self.function, &mut arguments[..])
            && only.begins_negative(self.schema)
        {
            *only = std::mem::take(only).times(-1.0);
        }
        let nodes = arguments.into_iter().map(|value| value.into_node(self.schema));
        let mut nodes: Vec<_> = self.test.clone().into_iter().chain(nodes).collect();
        if matches!(self.function, Function::Min | Function::Max | Function::Hypot) {
            nodes.sort_by_cached_key(|node| node.text(self.schema));
        }
        Node::Call(self.function, nodes.into()).into()
    }

    /// A function whose arguments are all of one kind.
    fn of_like_numbers(&self, mut numbers: Vec<Number>) -> Result<Number, Misfit> {
        let chooses = matches!(self.function, Function::Min | Function::Max | Function::If);
        let Some(host) = first_measured(&numbers) else {
            let suffix = numbers.iter().find_map(Number::suffix).cloned();
            suffix.iter().for_each(|suffix| numbers.iter_mut().for_each(|it| it.share(suffix)));
            let alone = numbers.iter().map(|number| number.clone().alone().map(|it| it.scale));
            let scale = alone.flatten().fold(Scale::None, Scale::join);
            if chooses && scale == Scale::Several {
                return Err(Misfit::Other("give these temperatures one unit"));
            }
            let amounts = numbers.into_iter().map(|number| number.amount_in(suffix.as_ref()));
            let value = self.value(amounts.collect::<Result<Vec<_>, _>>()?);
            return Ok(Number::written(value, suffix.filter(|_| self.function != Function::Sqrt)));
        };
        let fitted = match chooses {
            true => as_levels_of(&host, numbers)?,
            false => {
                let settle = |number: Number| match number {
                    Number::Written(written) => host.adopt(written),
                    measured => measured.fitted_to(&host)?.settled(),
                };
                numbers.into_iter().map(settle).collect::<Result<_, _>>()?
            }
        };
        let scale = fitted.iter().map(|it| it.scale).fold(Scale::None, Scale::join);
        let is_mixed = fitted.iter().any(|it| it.is_mixed);
        let value = self.value(fitted.into_iter().map(|it| it.value));
        Ok(Number::Measured(match self.function {
            Function::Sqrt => Measured::new(value, Measure::Derived),
            _ if chooses => Measured { value, scale, is_mixed, ..host },
            _ => Measured { value, scale: Scale::None, is_mixed, levels: 0.0, ..host },
        }))
    }

    /// `dew_point` or `surface_humidity`, whose second argument is a humidity among temperatures.
    fn of_moist_air(&self, mut temperatures: Vec<Number>) -> Result<Number, Misfit> {
        let unit = |unit| Measured::new(Linear::default(), Measure::Unit(unit));
        let (celsius, percent) = (unit(Unit::Celsius), unit(Unit::Percent));
        let humidity = temperatures.remove(1).fitted_to(&percent)?;
        let air = first_measured(&temperatures).unwrap_or(celsius.clone());
        let mut arguments = Vec::new();
        for temperature in as_levels_of(&air, temperatures)? {
            let temperature = temperature.converted(&celsius.measure)?;
            if !temperature.is_level() {
                return Err(Misfit::Units(celsius.measure, temperature.measure));
            }
            arguments.push(temperature.value);
        }
        arguments.insert(1, humidity.value);
        let value = self.value(arguments);
        Ok(Number::Measured(match self.function {
            Function::DewPoint => Measured {
                is_mixed: false,
                ..Measured { value, ..celsius }.converted(&air.measure)?
            },
            _ => Measured { value, ..percent },
        }))
    }
}

fn first_measured(numbers: &[Number]) -> Option<Measured> {
    numbers.iter().find_map(|number| match number {
        Number::Measured(measured) => Some(measured.clone()),
        Number::Written(_) => None,
    })
}

/// The numbers in the unit of `host`, and as levels or as differences like it.
fn as_levels_of(host: &Measured, numbers: Vec<Number>) -> Result<Vec<Measured>, Misfit> {
    let scale_of = |number: &Number| match number {
        Number::Measured(measured) => measured.scale,
        Number::Written(_) => Scale::None,
    };
    let scale = numbers.iter().map(scale_of).fold(Scale::None, Scale::join);
    let fit = |number| match number {
        Number::Written(written) => {
            let mut adopted = host.adopt(written)?;
            adopted.value.constant += host.levels * host.zero_of(scale.join(adopted.scale))?;
            Ok(Measured { levels: host.levels, scale: Scale::None, ..adopted })
        }
        measured => match measured.fitted_to(host)? {
            fitted if (fitted.levels - host.levels).abs() < 1e-9 => Ok(fitted),
            _ => Err(Misfit::Other("a temperature and a difference of two do not fit together")),
        },
    };
    numbers.into_iter().map(fit).collect()
}

/// Each function's name and typical arguments, the windows first.
pub fn functions() -> impl Iterator<Item = (&'static str, String)> {
    let is_window = |callee: &Callee| matches!(callee, Callee::Window(_));
    let all = Callee::all().filter(is_window).chain(Callee::all().filter(move |it| !is_window(it)));
    all.map(|callee| (callee.name(), callee.example().join(", ")))
}

pub(super) fn unknown_function(name: &str) -> String {
    const OTHER_NAMES: [(&[&str], &str); 4] = [
        (&["avg", "average"], "mean"),
        (&["delta", "diff", "rate"], "change"),
        (&["sum"], "zone_sum"),
        (&["count"], "zone_count"),
    ];
    let names = Callee::all().map(Callee::name);
    let usual = OTHER_NAMES.iter().find(|row| row.0.contains(&name)).map(|row| row.1);
    match usual.or_else(|| nearest(name, names.clone())) {
        Some(near) => format!("unknown function {name:?}; did you mean `{near}`?"),
        None => {
            format!("unknown function {name:?}; there are {}", Vec::from_iter(names).join(", "))
        }
    }
}
