//! Terms as text. Equal terms print alike, and the text does not depend on attributes' numbers.

use std::fmt::{self, Display, Formatter};

use super::arithmetic::Function;
use super::measure::duration;
use super::term::{Node, Term};
use crate::event::Schema;

/// How tightly an expression holds together, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Single,
}

impl Term {
    pub fn display<'a>(&'a self, schema: &'a Schema) -> impl Display + 'a {
        fmt::from_fn(move |f| self.write(schema, f))
    }

    fn write(&self, schema: &Schema, f: &mut Formatter) -> fmt::Result {
        match self {
            Term::Attr(attr) => f.write_str(schema.name(*attr)),
            Term::Of(inner, sensor) => write!(f, "{} of {}", inner.display(schema), quoted(sensor)),
            Term::Window(window, inner, length) => {
                write!(f, "{}({}, {})", window.name(), inner.display(schema), duration(*length))
            }
            Term::Zone(aggregate, inner) => {
                write!(f, "{}({})", aggregate.name(), inner.display(schema))
            }
            Term::Formula(formula) => formula.root().write(schema, f),
        }
    }
}

pub(super) fn quoted(text: &str) -> String {
    if text.contains('"') { format!("'{text}'") } else { format!("\"{text}\"") }
}

impl Node {
    /// What nodes are sorted by where their order makes no difference.
    pub fn text(&self, schema: &Schema) -> String {
        self.within(Binding::Or, schema).to_string()
    }

    fn binding(&self) -> Binding {
        match self {
            Node::Call(Function::Any, _) => Binding::Or,
            Node::Call(Function::All, _) => Binding::And,
            Node::Call(Function::Same, _) | Node::Test(..) => Binding::Comparison,
            Node::Sum(parts, _) if !parts.is_empty() => Binding::Sum,
            Node::Call(Function::Multiply | Function::Divide, _) => Binding::Product,
            _ => Binding::Single,
        }
    }

    /// The node, in parentheses unless it holds together at least as tightly as `needed`.
    fn within<'a>(&'a self, needed: Binding, schema: &'a Schema) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            let (open, close) = if self.binding() < needed { ("(", ")") } else { ("", "") };
            f.write_str(open)?;
            self.write(schema, f)?;
            f.write_str(close)
        })
    }

    fn write(&self, schema: &Schema, f: &mut Formatter) -> fmt::Result {
        match self {
            Node::Input(term) => term.write(schema, f),
            Node::Sum(parts, constant) if parts.is_empty() => write!(f, "{}", constant.0 + 0.0),
            Node::Sum(parts, constant) => {
                let sign = |number: f64| if number < 0.0 { " - " } else { " + " };
                let (added, taken): (Vec<_>, Vec<_>) = parts.iter().partition(|it| it.1.0 >= 0.0);
                for (index, (node, factor)) in added.into_iter().chain(taken).enumerate() {
                    f.write_str(match index {
                        0 if factor.0 < 0.0 => "-",
                        0 => "",
                        _ => sign(factor.0),
                    })?;
                    match factor.0.abs() {
                        1.0 => write!(f, "{}", node.within(Binding::Product, schema))?,
                        size => write!(f, "{size} * {}", node.within(Binding::Single, schema))?,
                    }
                }
                match constant.0 {
                    0.0 => Ok(()),
                    number => write!(f, "{}{}", sign(number), number.abs()),
                }
            }
            Node::Call(function, arguments) => {
                let list = |needed| arguments.iter().map(move |it| it.within(needed, schema));
                let join = |needed, separator: &str| {
                    list(needed).map(|it| it.to_string()).collect::<Vec<_>>().join(separator)
                };
                let (name, operator) = (function.name(), format!(" {} ", function.name()));
                match self.binding() {
                    Binding::Single => write!(f, "{name}({})", join(Binding::Or, ", ")),
                    Binding::Product => f.write_str(&join(Binding::Single, &operator)),
                    _ => f.write_str(&join(Binding::Comparison, &operator)),
                }
            }
            Node::Test(subject, test) => match test.wording.as_str() {
                "" => subject.write(schema, f),
                "not" => write!(f, "not {}", subject.within(Binding::Single, schema)),
                wording => write!(f, "{} {wording}", subject.within(Binding::Sum, schema)),
            },
        }
    }
}
