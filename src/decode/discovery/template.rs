//! An announcement's `value_template`, which picks a value out of a device's message.
//!
//! Most templates are a plain path such as `{{ value_json.temperature }}`, and need no interpreter.
//! The others run in minijinja. Any device can send one, so they may not loop, assign or repeat
//! text. What is left takes time and memory in proportion to the template and the message.

use std::sync::LazyLock;

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::value::{Rest, Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value, context, filters, tests};

use crate::decode::Cause;
use crate::decode::refusal::Fault;

const MAX_BYTES: usize = 1024;
const MAX_TOKENS: usize = 128;
/// Making text of a list escapes the backslashes in it, so each conversion can double its size.
const MAX_CONVERSIONS: usize = 4;
/// The longest message that is handed to the interpreter.
const MAX_PAYLOAD_BYTES: usize = 16 * 1024;

#[derive(Debug)]
pub(super) enum Template {
    /// The whole payload is the value.
    Payload,
    /// The way to the value in a JSON payload.
    Path(Box<[Step]>),
    Program(Box<Environment<'static>>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Key(Box<str>),
    Index(usize),
}

/// What a program sees of a message.
pub(super) struct Variables(Value);

impl Template {
    pub fn parse(text: &str) -> Result<Template, Fault> {
        let too_long = Fault::new(Cause::TooLong, "a template has at most 1 KiB and 128 words");
        let unreadable = |_| Fault::malformed("the template is not valid Jinja");
        if text.len() > MAX_BYTES {
            return Err(too_long);
        }
        let text = text.trim();
        let tokens: Result<Vec<_>, _> = tokenize(text, false, Default::default()).collect();
        let (tokens, spans): (Vec<_>, Vec<_>) = tokens.map_err(unreadable)?.into_iter().unzip();
        if tokens.len() > MAX_TOKENS {
            return Err(too_long);
        }
        if let Some(plain) = Template::plain(&tokens) {
            return Ok(plain);
        }
        let is_allowed = |pair: &[Token]| match pair {
            [Token::BlockStart, Token::Ident("if" | "elif" | "else" | "endif")] => true,
            _ => !matches!(pair[0], Token::BlockStart),
        };
        if !tokens.windows(2).all(is_allowed) {
            return Err(Fault::malformed("a template may have `if`, and no other statement"));
        }
        let makes_text = |pair: &&[Token]| {
            matches!(
                pair,
                [Token::Tilde, _]
                    | [Token::Pipe, Token::Ident("string" | "lower" | "upper" | "trim")]
            )
        };
        if tokens.windows(2).filter(makes_text).count() > MAX_CONVERSIONS {
            let detail = "a template has at most 4 of `~`, `string`, `lower`, `upper` and `trim`";
            return Err(Fault::new(Cause::TooLong, detail));
        }
        let mut program = INTERPRETER.clone();
        program
            .add_template_owned("", multiplying_only_numbers(text, &tokens, &spans))
            .map_err(unreadable)?;
        Ok(Template::Program(Box::new(program)))
    }

    /// Recognizes a lone variable or path, followed by filters that leave a good value as it is.
    fn plain(tokens: &[Token]) -> Option<Template> {
        use Token::*;
        if tokens.is_empty() {
            return Some(Template::Payload);
        }
        let [VariableStart, Ident(variable), rest @ .., VariableEnd] = tokens else { return None };
        let (mut rest, mut steps) = (rest, Vec::new());
        loop {
            let (step, after) = match rest {
                [Dot, Ident(key), after @ ..]
                | [BracketOpen, Str(key), BracketClose, after @ ..] => {
                    (Step::Key((*key).into()), after)
                }
                [BracketOpen, Int(index), BracketClose, after @ ..] => {
                    (Step::Index(usize::try_from(*index).ok()?), after)
                }
                _ => break,
            };
            steps.push(step);
            rest = after;
        }
        while let [Pipe, Ident("default"), ParenOpen, Str(""), ParenClose, after @ ..]
        | [Pipe, Ident("float" | "is_defined"), after @ ..] = rest
        {
            rest = after;
        }
        match (*variable, steps.is_empty(), rest) {
            ("value", true, []) => Some(Template::Payload),
            ("value_json", false, []) => Some(Template::Path(steps.into())),
            _ => None,
        }
    }
}

impl Variables {
    pub fn of(payload: &str) -> Result<Variables, Fault> {
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(Fault::new(
                Cause::TooLong,
                "a template that computes takes at most 16 KiB",
            ));
        }
        let value_json = serde_json::from_str::<serde_json::Value>(payload);
        let value_json = value_json.map_or(Value::UNDEFINED, |json| Serde(json).into());
        Ok(Variables(context! { value => payload, value_json }))
    }

    /// The text that a program makes of the message. It is empty if the message lacks what the
    /// program reads, as happens when several kinds of message share a topic.
    pub fn run(&self, program: &Environment) -> Result<String, Fault> {
        match program.get_template("").and_then(|template| template.render(&self.0)) {
            Ok(text) => Ok(text),
            Err(error) if error.kind() == ErrorKind::UndefinedError => Ok(String::new()),
            Err(_) => Err(Fault::malformed("the announced template fails on this message")),
        }
    }
}

/// Rewrites `a * b` as `a ** 1 * b ** 1`. That is the same for numbers, and an error for text and
/// lists, which `*` would otherwise repeat up to 100 MB.
fn multiplying_only_numbers(text: &str, tokens: &[Token], spans: &[Span]) -> String {
    use Token::*;
    let (mut rewritten, mut copied) = (std::string::String::new(), 0);
    // For each open bracket, whether the right side of a `*` is under way inside it.
    let mut in_factor = vec![false];
    for (index, token) in tokens.iter().enumerate() {
        let previous = index.checked_sub(1).map(|before| &tokens[before]);
        let continues_factor = match token {
            Minus => matches!(previous, Some(Mul | Minus | Pow)),
            Ident(word) => !["if", "else", "and", "or", "in", "not"].contains(word),
            Str(_) | String(_) | Int(_) | Int128(_) | Float(_) | Dot | Pipe | Pow => true,
            _ => matches!(token, ParenOpen | BracketOpen | BraceOpen),
        };
        if let Some(in_factor) = in_factor.last_mut().filter(|_| !continues_factor) {
            let is_product = matches!(token, Mul);
            if std::mem::replace(in_factor, is_product) || is_product {
                let start = spans[index].start_offset as usize;
                rewritten.extend([&text[copied..start], " ** 1 "]);
                copied = start;
            }
        }
        match token {
            ParenOpen | BracketOpen | BraceOpen => in_factor.push(false),
            ParenClose | BracketClose | BraceClose if in_factor.len() > 1 => _ = in_factor.pop(),
            _ => {}
        }
    }
    rewritten + &text[copied..]
}

/// The part of Home Assistant's Jinja that devices use. Nothing in it makes a value much larger.
static INTERPRETER: LazyLock<Environment> = LazyLock::new(|| {
    let mut jinja = Environment::empty();
    jinja.add_filter("float", float);
    jinja.add_function("float", float);
    jinja.add_filter("int", int);
    jinja.add_function("int", int);
    jinja.add_filter("round", round);
    jinja.add_filter("multiply", |value: Value, factor: f64| Ok(float(value, None)? * factor));
    jinja.add_filter("is_defined", defined);
    jinja.add_filter("abs", filters::abs);
    jinja.add_filter("default", filters::default);
    jinja.add_filter("lower", filters::lower);
    jinja.add_filter("upper", filters::upper);
    jinja.add_filter("trim", filters::trim);
    jinja.add_filter("string", |value: Value| value.to_string());
    jinja.add_filter("min", filters::min);
    jinja.add_filter("max", filters::max);
    jinja.add_test("defined", tests::is_defined);
    jinja.add_test("undefined", tests::is_undefined);
    jinja.add_test("none", tests::is_none);
    jinja.add_test("number", tests::is_number);
    jinja.add_test("true", tests::is_true);
    jinja.add_test("false", tests::is_false);
    jinja.set_unknown_method_callback(method);
    jinja
});

fn defined(value: Value) -> Result<Value, Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
}

/// A template's own fallback, as in `float(0)`, is not used: it would turn a dead probe into a frost.
fn float(value: Value, _fallback: Option<Value>) -> Result<f64, Error> {
    let value = defined(value)?;
    Ok(match value.kind() {
        ValueKind::Bool => f64::from(value.is_true()),
        _ => value.to_string().trim().parse().unwrap_or(f64::NAN),
    })
}

fn int(value: Value, fallback: Option<Value>) -> Result<Value, Error> {
    let number = float(value, fallback)?;
    Ok(if number.is_finite() { (number as i64).into() } else { number.into() })
}

fn round(value: Value, digits: Option<i8>, _method: Rest<Value>) -> Result<f64, Error> {
    let scale = 10f64.powi(digits.unwrap_or(0).into());
    Ok((float(value, None)? * scale).round() / scale)
}

/// The methods of Python's that templates call.
fn method(_: &mut State, value: &Value, name: &str, arguments: &[Value]) -> Result<Value, Error> {
    match (name, value.as_str(), arguments) {
        ("get", None, [key, fallback @ ..]) => {
            let found = Some(value.get_item(key)?).filter(|found| !found.is_undefined());
            Ok(found.or(fallback.first().cloned()).unwrap_or(().into()))
        }
        ("split", Some(text), [separator]) => match separator.as_str() {
            Some(separator) if !separator.is_empty() => Ok(text.splitn(64, separator).collect()),
            _ => Err(ErrorKind::InvalidOperation.into()),
        },
        ("strip", Some(text), []) => Ok(text.trim().into()),
        _ => Err(ErrorKind::UnknownMethod.into()),
    }
}
