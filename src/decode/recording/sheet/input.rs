//! A sheet's text, which is read once for its rows, and again wherever a cell leaves a doubt.

use std::io::{self, Read};
use std::ops::Range;

/// Text that was handed out is forgotten this much at a time.
const FORGOTTEN_AT_ONCE: usize = 64 << 10;

/// Gives the text from its start.
pub(in crate::decode::recording) type Reopen<'r> = &'r dyn Fn() -> Box<dyn Read + 'r>;

/// Keeps what it has lately handed out, so that a row can be shown as it was written.
pub(super) struct Remembering<R> {
    text: R,
    kept: Vec<u8>,
    /// How many bytes came before those.
    forgotten: u64,
    /// Why the text ended early.
    pub error: Option<io::Error>,
}

impl<R> Remembering<R> {
    pub fn new(text: R) -> Remembering<R> {
        Remembering { text, kept: Vec::new(), forgotten: 0, error: None }
    }

    /// These bytes of the text. Earlier ones cannot be asked for afterwards.
    #[inline]
    pub fn recall(&mut self, bytes: Range<u64>) -> &[u8] {
        let done = (bytes.start - self.forgotten) as usize;
        if done >= FORGOTTEN_AT_ONCE {
            self.kept.drain(..done);
            self.forgotten = bytes.start;
        }
        &self.kept[(bytes.start - self.forgotten) as usize..(bytes.end - self.forgotten) as usize]
    }
}

impl<R: Read> Read for Remembering<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer).unwrap_or_else(|error| {
            self.error = Some(error);
            0
        });
        self.kept.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}
