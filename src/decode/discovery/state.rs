//! Reading the messages on announced topics.

use smallvec::SmallVec;

use super::device::Reader;
use super::template::{Step, Template, Variables};
use crate::decode::extracted::Unescaped;
use crate::decode::field::Raw;
use crate::decode::formats::json_walk::{Cursor, NotJson};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};

/// Calls `found` with each reader's place and its value, for those whose value the message has.
/// All plain paths are followed in one pass over the JSON.
#[inline]
pub(super) fn read<'r>(
    readers: impl Iterator<Item = &'r Reader> + Clone,
    payload: &str,
    mut found: impl FnMut(usize, Result<Raw<&str>, Fault>),
) -> Result<(), Fault> {
    let mut paths = Paths::new();
    let mut variables = None;
    for (place, reader) in readers.enumerate() {
        match &reader.template {
            Template::Path(steps) => paths.push((place, reader, steps)),
            Template::Payload => found(place, Ok(reader.interpret(Raw::Text(payload)))),
            Template::Program(program) => {
                let variables = variables.get_or_insert_with(|| Variables::of(payload));
                match variables.as_ref().map_err(|fault| *fault).and_then(|it| it.run(program)) {
                    Ok(text) if text.trim().is_empty() => {}
                    Ok(text) => found(place, Ok(reader.interpret(Raw::Text(text.trim())))),
                    Err(fault) => found(place, Err(fault)),
                }
            }
        }
    }
    if paths.is_empty() {
        return Ok(());
    }
    let mut walk =
        Walk { payload, cursor: Cursor::new(payload), unescaped: Default::default(), found };
    let walked = walk.follow(&paths).and_then(|()| walk.cursor.finish());
    walked.map_err(|_| Fault::malformed("the announced template reads JSON, and this is none"))
}

/// A reader's place, the reader, and the steps that are left of its path.
type Path<'r> = (usize, &'r Reader, &'r [Step]);
type Paths<'r> = SmallVec<[Path<'r>; 8]>;

struct Walk<'a, F> {
    payload: &'a str,
    cursor: Cursor<'a>,
    unescaped: Unescaped,
    found: F,
}

impl<F: FnMut(usize, Result<Raw<&str>, Fault>)> Walk<'_, F> {
    /// Takes the next JSON value, into which `paths` lead.
    #[inline(always)]
    fn follow(&mut self, paths: &[Path]) -> Result<(), NotJson> {
        let first = self.cursor.peek();
        // Bridges send null for each value that the device has not reported yet.
        let is_null = first == b'n' && self.payload[self.cursor.position()..].starts_with("null");
        let raw = match first {
            b'{' | b'[' if !paths.is_empty() => {
                self.enter(first, paths)?;
                Raw::Bad(Cause::WrongType)
            }
            _ => self.cursor.value(&mut self.unescaped)?,
        };
        for (place, reader, _) in paths.iter().filter(|(.., steps)| steps.is_empty() && !is_null) {
            (self.found)(*place, Ok(reader.interpret(raw)));
        }
        Ok(())
    }

    /// Takes the object or array that begins with `bracket`.
    fn enter(&mut self, bracket: u8, paths: &[Path]) -> Result<(), NotJson> {
        let brackets = if bracket == b'{' { b"{}" } else { b"[]" };
        let (mut more, mut index, mut inner) = (self.cursor.open(brackets)?, 0, Paths::new());
        while more {
            if bracket == b'{' {
                let name = self.cursor.key(&mut self.unescaped)?;
                descend(paths, |step| matches!(step, Step::Key(key) if **key == *name), &mut inner);
            } else {
                descend(paths, |step| *step == Step::Index(index), &mut inner);
            }
            self.follow(&inner)?;
            (more, index) = (self.cursor.more(brackets)?, index + 1);
        }
        Ok(())
    }
}

/// Sets `inner` to the rest of those paths whose next step is this one.
#[inline]
fn descend<'r>(paths: &[Path<'r>], is_next: impl Fn(&Step) -> bool, inner: &mut Paths<'r>) {
    inner.clear();
    for &(place, reader, steps) in paths {
        if let Some((_, rest)) = steps.split_first().filter(|(step, _)| is_next(step)) {
            inner.push((place, reader, rest));
        }
    }
}

impl Reader {
    /// Turns the announced texts for on and off into true and false.
    #[inline]
    fn interpret<'a>(&self, raw: Raw<&'a str>) -> Raw<&'a str> {
        let Some((on, off)) = &self.feed.on_off else { return raw };
        let is = |state: &str| match raw {
            Raw::Text(text) => text.eq_ignore_ascii_case(state),
            Raw::Bool(flag) => state.eq_ignore_ascii_case(if flag { "true" } else { "false" }),
            Raw::Number(number, _) => number::whole(state) == Some(number),
            Raw::Bad(_) => false,
        };
        match raw {
            _ if is(on) => Raw::Bool(true),
            _ if is(off) => Raw::Bool(false),
            // A detector may announce only its `on`, as `1`, and send `0` as well.
            _ if &**on == "1" && is("0") => Raw::Bool(false),
            Raw::Text(text) if number::is_unknown(text) => Raw::Bad(Cause::UnknownValue),
            _ => Raw::Bad(Cause::WrongType),
        }
    }
}
