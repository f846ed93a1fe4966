//! Reading the messages on announced topics.

use jiter::{Jiter, JiterError, Peek};
use smallvec::SmallVec;

use super::device::Reader;
use super::template::{Step, Template, Variables};
use crate::decode::field::Raw;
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
    let mut json = Jiter::new(payload.as_bytes()).with_allow_inf_nan();
    let walked = follow(&mut json, &paths, &mut found).and_then(|()| json.finish());
    walked.map_err(|_| Fault::malformed("the announced template reads JSON, and this is none"))
}

/// For each reader, its place and the steps that are left of its path.
type Paths<'r> = SmallVec<[(usize, &'r Reader, &'r [Step]); 8]>;

/// Takes the next JSON value, into which `paths` lead.
fn follow(
    json: &mut Jiter,
    paths: &Paths,
    found: &mut impl FnMut(usize, Result<Raw<&str>, Fault>),
) -> Result<(), JiterError> {
    let inside = |is_next: &dyn Fn(&Step) -> bool| {
        let mut inner = Paths::new();
        for &(place, reader, steps) in paths {
            if let Some((_, rest)) = steps.split_first().filter(|(step, _)| is_next(step)) {
                inner.push((place, reader, rest));
            }
        }
        inner
    };
    let peek = json.peek()?;
    let raw = match peek {
        _ if paths.is_empty() => return json.known_skip(peek),
        Peek::Object => {
            let mut key = json.known_object()?;
            while let Some(name) = key {
                let inner = inside(&|step| matches!(step, Step::Key(key) if **key == *name));
                follow(json, &inner, found)?;
                key = json.next_key()?;
            }
            Raw::Bad(Cause::WrongType)
        }
        Peek::Array => {
            let (mut next, mut index) = (json.known_array()?, 0);
            while next.is_some() {
                follow(json, &inside(&|step| *step == Step::Index(index)), found)?;
                (next, index) = (json.array_step()?, index + 1);
            }
            Raw::Bad(Cause::WrongType)
        }
        Peek::String => Raw::Text(json.known_str()?),
        Peek::True | Peek::False => Raw::Bool(json.known_bool(peek)?),
        // Bridges send null for each value that the device has not reported yet.
        Peek::Null => return json.known_null(),
        _ => Raw::Number(json.known_float(peek)?, None),
    };
    for (place, reader, _) in paths.iter().filter(|(.., steps)| steps.is_empty()) {
        found(*place, Ok(reader.interpret(raw)));
    }
    Ok(())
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
