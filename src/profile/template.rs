//! `message`: text with values in braces, each a name or an expression as in a condition.

use std::sync::Arc;

use super::calls::Callee;
use super::definitions::Definitions;
use super::operand::Meaning;
use super::parse::Parser;
use super::scanner::Scanner;
use super::syntax::SyntaxError;
use super::term::Term;
use crate::event::{Attr, AttrSet, Schema, nearest};

const MAX_BYTES: usize = 2000;
const MAX_EXPRESSIONS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    text: Box<str>,
    pieces: Box<[Piece]>,
    /// The id of the ready-made rule whose message this is. Such a one is translated.
    pub rule: Option<&'static str>,
}

/// Literal text, or a placeholder to be filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(Box<str>),
    Value(Attr),
    /// A value that is worked out.
    Term(Arc<Term>),
    Placeholder(Placeholder),
}

/// A placeholder that is not an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder {
    Sensor,
    Zone,
    Gateway,
    Occupant,
    Profile,
    Time,
}

const PLACEHOLDERS: [(&str, Placeholder); 6] = [
    ("sensor", Placeholder::Sensor),
    ("zone", Placeholder::Zone),
    ("gateway", Placeholder::Gateway),
    ("occupant", Placeholder::Occupant),
    ("profile", Placeholder::Profile),
    ("time", Placeholder::Time),
];

impl Template {
    /// Reads `{value}`, and `{{ value }}` as other tools write it. Any other brace is just a brace.
    pub fn parse(
        text: &str,
        schema: &Schema,
        definitions: &Definitions,
    ) -> Result<Template, SyntaxError> {
        if text.len() > MAX_BYTES {
            let message = format!("a message is at most {MAX_BYTES} bytes long");
            return Err(SyntaxError::new(&(0..text.len()), message));
        }
        let (mut pieces, mut done, mut expressions) = (Vec::new(), 0, 0);
        for (start, _) in text.match_indices('{') {
            let Some((inner, length)) = braced(&text[start..]).filter(|_| start >= done) else {
                continue;
            };
            let span = start..start + length;
            let first = Scanner::new(inner.trim_start_matches(['(', '-', ' ']), None).peek_word();
            let is_defined = definitions.find(first).is_some();
            let piece = if first == inner && first.starts_with(char::is_alphabetic) && !is_defined {
                named(inner, schema).map(Some)
            } else if is_defined || schema.find(first).is_some() || is_call(inner) {
                expressions += 1;
                match expressions > MAX_EXPRESSIONS {
                    true => Err(format!("a message works out at most {MAX_EXPRESSIONS} values")),
                    false => expression(inner, schema, definitions),
                }
            } else {
                Ok(None)
            };
            if let Some(piece) = piece.map_err(|message| SyntaxError::new(&span, message))? {
                pieces.extend([Piece::Text(text[done..start].into()), piece]);
                done = span.end;
            }
        }
        pieces.push(Piece::Text(text[done..].into()));
        Ok(Template { text: text.into(), pieces: pieces.into(), rule: None })
    }

    /// What makes a message useless, though it can be parsed: it is empty, or a value in it has a
    /// format such as `{temperature:.1f}`, and so would be sent as it stands.
    pub fn check_for_mistakes(&self, schema: &Schema) -> Result<(), SyntaxError> {
        let text = self.text();
        if text.trim().is_empty() {
            let message = "`message` is empty; leave it out for the usual words".to_owned();
            return Err(SyntaxError::new(&(0..text.len()), message));
        }
        for (start, _) in text.match_indices('{') {
            let Some((inner, _)) = text[start + 1..].split_once('}') else { break };
            let is_name = |c: char| c.is_alphanumeric() || c == '_';
            let format = inner.trim().trim_start_matches(is_name);
            let name = inner.trim().strip_suffix(format).unwrap_or_default();
            let is_left = |it: &Piece| matches!(it, Piece::Text(left) if left.contains(&text[start..start + inner.len() + 2]));
            let is_meant = is_call(inner.trim()) || named(name, schema).is_ok();
            if !format.is_empty() && is_meant && self.pieces.iter().any(is_left) {
                let is_computed = format.trim_start().starts_with(['(', '+', '-', '*', '/'])
                    || format.starts_with(" of ");
                let message = match Parser::new(inner, schema, Definitions::NONE).whole_value() {
                    Err(error) if is_computed => error.message,
                    _ => format!(
                        "a value takes no format or unit; write `{{{name}}}`, which shows it in the attribute's own unit"
                    ),
                };
                return Err(SyntaxError::new(&(start..start + inner.len() + 2), message));
            }
        }
        Ok(())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub fn terms(&self) -> impl Iterator<Item = &Arc<Term>> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Term(term) => Some(term),
            _ => None,
        })
    }

    /// The attributes that it shows as they are.
    pub fn attrs(&self) -> AttrSet {
        let attrs = self.pieces.iter().filter_map(|piece| match piece {
            Piece::Value(attr) => Some(*attr),
            _ => None,
        });
        attrs.collect()
    }
}

/// If `text` starts with a pair of braces: what is in them, and their length.
fn braced(text: &str) -> Option<(&str, usize)> {
    [("{{", "}}"), ("{", "}")].into_iter().find_map(|(open, close)| {
        let (inner, _) = text.strip_prefix(open)?.split_once(close)?;
        Some((inner.trim(), open.len() + inner.len() + close.len()))
    })
}

fn is_call(text: &str) -> bool {
    let name = text.trim_start_matches(['(', '-', ' ']).split_once('(');
    name.is_some_and(|(name, _)| Callee::find(name.trim()).is_some())
}

/// The piece for an expression or a `let` name; `None` for text that is neither.
fn expression(
    text: &str,
    schema: &Schema,
    definitions: &Definitions,
) -> Result<Option<Piece>, String> {
    let operand = match Parser::new(text, schema, definitions).whole_value() {
        Ok(operand) => operand,
        Err(error) if definitions.iter().any(|(name, _)| Definitions::mentions(text, name)) => {
            return Err(error.message);
        }
        Err(_) => return Ok(None),
    };
    let is_text = matches!(operand.meaning, Meaning::Text(_));
    let Some(term) = operand.into_term(schema).map_err(|error| error.message)? else {
        // A constant is shown as it was written.
        return Ok(Some(Piece::Text(definitions.find(text).map_or(text, |it| it.1).into())));
    };
    term.check_lasting()?;
    match *term {
        Term::Attr(attr) => Ok(Some(Piece::Value(attr))),
        _ if is_text => Err("a message cannot show another sensor's text".to_owned()),
        _ => Ok(Some(Piece::Term(term))),
    }
}

fn named(name: &str, schema: &Schema) -> Result<Piece, String> {
    let field = PLACEHOLDERS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
    let piece =
        field.map(|(_, field)| Piece::Placeholder(*field)).or(schema.find(name).map(Piece::Value));
    piece.ok_or_else(|| {
        let fields = PLACEHOLDERS.map(|(name, _)| name);
        let attributes = schema.iter().map(|(_, attribute)| attribute.name.as_str());
        match nearest(name, attributes.chain(fields)) {
            Some(near) => format!("`{{{name}}}` is not a value; did you mean `{{{near}}}`?"),
            None => {
                format!("`{{{name}}}` is not a value; use an attribute or {}", fields.join(", "))
            }
        }
    })
}
