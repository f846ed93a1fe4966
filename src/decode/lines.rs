//! Cutting a stream of bytes into lines, in bounded memory.

use bytes::{Buf, BytesMut};

use super::{Cause, Received};

/// Yields the lines in `buffer` that are complete and not empty. They may end in CR, LF or both.
#[derive(Debug)]
pub struct Lines {
    pub buffer: BytesMut,
    limit: usize,
    /// How much of the buffer is known to have no line end.
    searched: usize,
    is_skipping: bool,
    line_feeds: u64,
    number: u64,
}

impl Lines {
    /// A line of more than `limit` bytes is refused.
    pub fn new(limit: usize) -> Lines {
        Lines {
            buffer: BytesMut::new(),
            limit,
            searched: 0,
            is_skipping: false,
            line_feeds: 0,
            number: 0,
        }
    }

    /// The number of the line last yielded, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Drops the line that is under way.
    pub fn skip_line(&mut self) {
        self.is_skipping = true;
    }
}

impl Iterator for Lines {
    type Item = Received;

    fn next(&mut self) -> Option<Received> {
        loop {
            let end = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]);
            let length = end.map_or(self.buffer.len(), |end| self.searched + end);
            if end.is_none() && length <= self.limit {
                self.searched = length;
                return None;
            }
            let line = self.buffer.split_to(length).freeze();
            self.number = self.line_feeds + 1;
            self.line_feeds += u64::from(self.buffer.first() == Some(&b'\n'));
            self.buffer.advance(usize::from(end.is_some()));
            self.searched = 0;
            let is_skipped = std::mem::replace(&mut self.is_skipping, end.is_none());
            match length {
                _ if is_skipped || length == 0 => {}
                _ if length <= self.limit => return Some(Received::Line(line)),
                _ => return Some(Received::Failed(Cause::TooLong, line)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(chunks: &[&str]) -> Vec<Received> {
        let mut lines = Lines::new(8);
        let each = |chunk: &&str| {
            lines.buffer.extend_from_slice(chunk.as_bytes());
            lines.by_ref().collect::<Vec<_>>()
        };
        chunks.iter().flat_map(each).collect()
    }

    #[test]
    fn lines_end_in_any_way_and_may_arrive_in_pieces() {
        let line = |text: &'static str| Received::Line(text.into());
        assert_eq!(cut(&["a\r", "\nb", "c\rd\n\ne"]), [line("a"), line("bc"), line("d")]);
    }

    #[test]
    fn an_endless_line_is_refused_once_and_its_tail_is_no_line() {
        let deliveries = cut(&["123456789", "123456789", "T=1\nT=2\n"]);
        assert!(matches!(deliveries[0], Received::Failed(Cause::TooLong, _)));
        assert_eq!(deliveries[1..], [Received::Line("T=2".into())]);
    }
}
